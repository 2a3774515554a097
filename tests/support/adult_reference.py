"""A depth-5 tree on Adult, with the measures that the program released with the paper gives.

The rows are the complete ones of the training split, with each text column replaced by the
alphabetical rank of its value. Each piece is (expression, places, nmi, influence).
"""

RULE = (
    "(((0 if education_num <= 8.5 else 0) if capital_gain <= 5095.5 else 1 if age <= 61.5"
    " else 1) if education_num <= 12.5 else ((0 if hours_per_week <= 31.0 else 1) if "
    "capital_loss <= 1782.5 else 1) if capital_gain <= 5095.5 else 1 if age <= 84.5 else "
    "1 if workclass <= 3.0 else 0) if relationship <= 0.5 else (((0 if capital_loss <= "
    "2218.5 else 1) if education_num <= 13.5 else 0) if relationship <= 4.5 else 0 if "
    "education_num <= 10.5 else 0 if age <= 24.5 else 1) if capital_gain <= 7073.5 else 0"
    " if age <= 20.0 else 0 if education_num <= 3.0 else 1"
)
PIECES = [
    ("relationship <= 0.5", 1, 0.209139496444, 0.102930644251),
    ("education_num <= 12.5", 1, 0.000776027664, 0.138944024044),
    ("capital_gain <= 5095.5", 1, 0.003532197539, 0.027561210794),
    ("capital_gain <= 5095.5", 2, 0.003532197539, 0.028256967445),
    ("capital_loss <= 1782.5", 1, 0.002880409584, 0.000467346804),
    ("hours_per_week <= 31.0", 1, 0.014109626323, 0.017611324153),
    ("age <= 84.5", 1, 1.095479e-06, 3.7447805e-05),
    ("workclass <= 3.0", 1, 0.002906458636, 4.1490691e-05),
    ("capital_gain <= 7073.5", 1, 0.003612125859, 0.031963856066),
    ("relationship <= 4.5", 1, 0.0714843666, 0.021111533163),
    ("education_num <= 13.5", 1, 0.000800024215, 0.000844448664),
    ("capital_loss <= 2218.5", 1, 8.0882476e-05, 0.005399281429),
    ("education_num <= 10.5", 1, 0.000239525287, 0.018797215281),
    ("age <= 24.5", 1, 0.005424702738, 0.003053364626),
    ("age <= 20.0", 1, 0.004045360629, 0.000951383977),
    ("education_num <= 3.0", 1, 0.000222262285, 0.000248088961),
    ("0 if hours_per_week <= 31.0 else 1", 1, 0.014109626323, 0.017611324153),
    ("1 if workclass <= 3.0 else 0", 1, 0.002906458636, 4.1490691e-05),
    ("0 if capital_loss <= 2218.5 else 1", 1, 8.0882476e-05, 0.005399281429),
    ("0 if age <= 24.5 else 1", 1, 0.005424702738, 0.003053364626),
    ("0 if education_num <= 3.0 else 1", 1, 0.000222262285, 0.000248088961),
    (
        "(0 if education_num <= 8.5 else 0) if capital_gain <= 5095.5 else 1 if age <= 61.5 else 1",
        1,
        0.003532197539,
        0.027561210794,
    ),
    (
        "(0 if hours_per_week <= 31.0 else 1) if capital_loss <= 1782.5 else 1",
        1,
        0.013989560871,
        0.019081162593,
    ),
    ("1 if age <= 84.5 else 1 if workclass <= 3.0 else 0", 1, 2.0087047e-05, 3.6959757e-05),
    (
        "(0 if capital_loss <= 2218.5 else 1) if education_num <= 13.5 else 0",
        1,
        9.0854691e-05,
        0.004700204071,
    ),
    ("0 if education_num <= 10.5 else 0 if age <= 24.5 else 1", 1, 0.000882455392, 0.019288835888),
    ("0 if age <= 20.0 else 0 if education_num <= 3.0 else 1", 1, 0.002713615265, 0.001188258822),
    (
        "((0 if hours_per_week <= 31.0 else 1) if capital_loss <= 1782.5 else 1) if "
        "capital_gain <= 5095.5 else 1 if age <= 84.5 else 1 if workclass <= 3.0 else 0",
        1,
        0.013888502359,
        0.021648649972,
    ),
    (
        "((0 if capital_loss <= 2218.5 else 1) if education_num <= 13.5 else 0) if "
        "relationship <= 4.5 else 0 if education_num <= 10.5 else 0 if age <= 24.5 else 1",
        1,
        0.018831733254,
        0.030137332449,
    ),
    (
        "((0 if education_num <= 8.5 else 0) if capital_gain <= 5095.5 else 1 if age <= 61.5 "
        "else 1) if education_num <= 12.5 else ((0 if hours_per_week <= 31.0 else 1) if "
        "capital_loss <= 1782.5 else 1) if capital_gain <= 5095.5 else 1 if age <= 84.5 else "
        "1 if workclass <= 3.0 else 0",
        1,
        0.002087786007,
        0.170012164403,
    ),
    (
        "(((0 if capital_loss <= 2218.5 else 1) if education_num <= 13.5 else 0) if "
        "relationship <= 4.5 else 0 if education_num <= 10.5 else 0 if age <= 24.5 else 1) if"
        " capital_gain <= 7073.5 else 0 if age <= 20.0 else 0 if education_num <= 3.0 else 1",
        1,
        0.000470097287,
        0.065100402877,
    ),
    (RULE, 1, 0.015078408766, 0.274583568382),
]


def coded(adult):
    rows = adult[adult["split"] == "train"].dropna()
    text = [name for name in rows if rows[name].dtype.kind not in "if"]
    return rows.assign(**{name: rows[name].rank(method="dense").astype(int) - 1 for name in text})
