import pytest

from larbinpack.extract.login_pages import is_login_form, is_login_url, logs_out

FORM = b'<form><input name=user><input type="password" name=secret></form>'
PROSE = b"<p>A paragraph that says enough to be worth reading.</p>" * 30


@pytest.mark.parametrize(
    "path",
    [
        "/logout",
        "/wp-login.php?action=logout&_wpnonce=1",
        "/users/sign_out",
        "/Account/LogOff",
        "/my-account/customer-logout/?_wpnonce=1",
        "/index.php?title=Special%3AUserLogout",
        "/index.php?route=account/logout",
        "/index.php?route=account%2Flogout",
        "/?logout=1",
        "/login/logout.php?sesskey=1",
        "/session/destroy",
        "/d%C3%A9connexion",
        "/#/signout",
    ],
)
def test_a_url_that_logs_out(path):
    assert logs_out("https://a.test" + path)


@pytest.mark.parametrize(
    "path", ["/", "/blog/how-to-log-out-safely", "/design-off", "/catalog/outdoor", "/blog-out"]
)
def test_a_url_that_does_not(path):
    assert not logs_out("https://logout.test" + path)


def test_a_text_that_logs_out():
    url = "https://a.test/u?do=9"
    assert all(
        logs_out(url, text) for text in ("Log out", "» Sign Out", "Logout (ann)", "Abmelden", "退出登录")
    )
    assert not any(logs_out(url, text) for text in ("How to log out", "Logout problems", "Sign in"))


def test_login_urls_and_forms():
    assert is_login_url("https://a.test/wp-login.php?redirect_to=x")
    assert not is_login_url("https://a.test/plugin?next=%2Flogin")
    assert is_login_form(b"<nav>" + PROSE + b"</nav>" + FORM)
    assert is_login_form(FORM.upper())
    for body in (PROSE + FORM, b"<aside>" + FORM + b"</aside>", FORM * 2, b"<p>type=password</p>"):
        assert not is_login_form(body)


@pytest.mark.parametrize("hiding", [b"hidden", b'style="display: none;"'])
def test_a_hidden_form_asks_for_nothing(hiding):
    form = b"<form %b><input name=user><input type=password></form>" % hiding
    assert not is_login_form(b"<noscript>" + PROSE + b"</noscript>" + form)
