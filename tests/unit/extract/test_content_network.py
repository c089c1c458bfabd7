import random

import numpy as np
import pytest

from larbinpack.extract.content.document import head_of, parse
from larbinpack.extract.content.features import tree_of
from larbinpack.extract.content.network import shipped_model
from larbinpack.extract.content.outline import Outline
from larbinpack.extract.content.selection import readable_body
from larbinpack.extract.content.words import Vocabulary, words_in
from larbinpack.extract.steps import finish

HEADS = ["", "<title>Brewing green tea</title>", "<meta property=og:type content=article>"]
PIECES = [
    *("<div class=post>", "<div class=sidebar>", "</div>", "</div>", "<div><img src=a.png></div>"),
    *("<h1>Brewing green tea</h1>", "<p><a href=/more>Read more</a></p>", "<p>€12</p>", "緑茶"),
    "<p>Green tea is steeped briefly, in water well below the boil, for two or three minutes.</p>",
]


def generated_tree(chance):
    pieces = chance.choices(PIECES, k=chance.choice([0, 1, 5, 40, 150, 900]))
    document = parse(chance.choice(HEADS) + "<p>Tea</p>" + "".join(pieces), xhtml=False)
    return tree_of(Outline(readable_body(document)), head_of(document))


@pytest.mark.parametrize("seed", range(4))
def test_a_page_has_the_same_scores_beside_any_others(seed):
    chance, model = random.Random(seed), shipped_model()
    trees = [generated_tree(chance) for _ in range(30)]
    alone = [finish(model.score(tree)) for tree in trees]
    under_way = [model.score(tree) for tree in trees]
    for steps in under_way:
        next(steps)
    together = list(map(finish, under_way))
    assert [each.tobytes() for each in together] == [each.tobytes() for each in alone]
    assert [len(each) for each in alone] == [len(tree.leaves) for tree in trees]
    assert np.isfinite(np.concatenate(alone)).all()


def test_a_vocabulary_knows_its_own_words_and_no_others():
    chance = random.Random(0)
    names = list(dict.fromkeys("".join(chance.choices("abcdefgh", k=5)) for _ in range(3000)))
    vocabulary = Vocabulary(words_in(names[::2], []).codes)
    places, phrases = vocabulary.known(words_in(names, names))
    assert phrases.tolist() == list(range(0, len(names), 2))
    assert places.tolist() == list(range(len(phrases)))
