"""The package as users get it, in a project that ``scrapy startproject`` has made."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support.project import ENVIRONMENT, ROOT, Project

pytestmark = pytest.mark.slow


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_crawls_from_a_new_project(tmp_path, web, source):
    checkout, environment = tmp_path / "checkout", tmp_path / "venv"
    shutil.copytree(
        ROOT / "larbinpack", checkout / "larbinpack", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    if source == "wheel":
        run(
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "--no-deps",
            "--no-build-isolation",
            "-w",
            tmp_path,
            checkout,
        )
        (requirement,) = tmp_path.glob("*.whl")
    else:
        for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m all"):
            run("git", *command.split(), cwd=checkout)
        requirement = f"git+{checkout.as_uri()}"
    venv.create(environment)
    (packages,) = environment.glob("lib/*/site-packages")
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "-t",
        packages,
        requirement,
    )
    # The dependencies come from here. This checkout does not, since a .pth file starts no other.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(checkout)

    scrapy, urls = [environment / "bin" / "python", "-m", "scrapy"], web.tree(2)
    run(*scrapy, "startproject", "fresh", cwd=tmp_path)
    with (tmp_path / "fresh" / "fresh" / "settings.py").open("a") as settings:
        settings.write('ADDONS = {"larbinpack.Addon": 100}\n')
    run(
        *scrapy,
        "crawl",
        "larbin",
        f"-aseeds={web.url()}",
        "-opages.jsonl",
        cwd=tmp_path / "fresh",
        env=ENVIRONMENT,
    )
    assert set(Project(tmp_path / "fresh").urls()) == urls and min(web.gaps()) >= 1
    assert (packages / "larbinpack" / "py.typed").exists() and list(
        packages.glob("larbinpack/stores/lua/*.lua")
    )


def test_the_practice_site(tmp_path):
    run(sys.executable, "practice.py", "-O", tmp_path / "pages.jsonl", cwd=ROOT, env=ENVIRONMENT)
    assert len(Project(tmp_path).items()) == 10


@pytest.mark.parametrize("name", ["broad", "distributed", "classic"])
def test_the_checkouts_other_settings(tmp_path, web, name, request):
    urls, environment = web.tree(2), ENVIRONMENT | {"SCRAPY_PROJECT": name}
    if name == "distributed":
        environment["REDIS_URL"] = request.getfixturevalue("redis_server").url
    quick = ["-sDOWNLOAD_DELAY=0", "-sLARBIN_IP_DELAY=0", f"-sJOBDIR={tmp_path / 'job'}"]
    crawl = [sys.executable, "-m", "scrapy", "crawl", "larbin", f"-aseeds={web.url()}", *quick]
    run(*crawl, "-o", tmp_path / "pages.jsonl", cwd=ROOT, env=environment)
    assert set(Project(tmp_path).urls()) == urls
