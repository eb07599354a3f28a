"""Log-odds that a sentence holds the answer, for each unit of a feature. `benchmarks/fit_weights.py` fits them."""

WEIGHTS = {
    "query terms in the sentence, against the best sentence": 1.71,
    "query terms in it and the sentence before": 1.99,
    "query terms in it and the sentence after": 1.21,
    "query terms within three sentences or the heading": 2.41,
    "query terms in it, its heading or the title": 1.62,
    "query terms that are rare on its own page": 0.64,
    "query terms in the query's order": -0.85,
    "query terms in the page's best passage": 1.19,
    "query terms in the title": 1.67,
    "log of the page's rank": -0.68,
    "log of its position on the page": -0.34,
    "log of the words it adds to the query": 0.01,
    "ends like a sentence": -0.27,
    "is a question": 0.2,
    "has a year, and a date is asked for": 1.2,
    "has a number, and a number or date is asked for": 1.7,
    "has a name, and a name is asked for": 1.41,
    "other pages agree on one of its names or numbers": 1.05,
    "other pages agree on one of its words": -0.22,
}
