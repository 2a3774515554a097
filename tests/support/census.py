"""Made-up tables in the layouts of the Census Bureau's names and the CFPB's areas."""

import io

import pandas as pd

SURNAMES = """name,rank,count,pctwhite,pctblack,pctapi,pctaian,pct2prace,pcthispanic
SMITH,1,9000,70,20,2,1,3,4
GARCIA,2,5000,5,1,2,1,1,90
NGUYEN,3,900,0,0,100,0,0,0
RARE,4,100,80,(S),(S),0,(S),14
ALL OTHER NAMES,0,3000,66,9,8,1,2,14
"""
FIRST_NAMES = """name,count,pctwhite,pctblack,pctapi,pctaian,pct2prace,pcthispanic,pctmale,pctfemale
MICHAEL,600,80,10,2,1,2,5,99,1
MARIA,200,10,0,0,0,0,90,2,98
ALL OTHER NAMES,200,30,30,20,5,5,10,40,60
"""
_COUNTS = [
    *("NH_White_alone", "NH_Black_alone", "Hispanic_Total", "NH_API_alone", "NH_AIAN_alone"),
    *("NH_Mult_Total", "NH_Other_alone", "NH_White_Other", "NH_Black_Other", "NH_AIAN_Other"),
    *("NH_API_Other", "NH_Asian_HPI", "NH_Asian_HPI_Other"),
]


def table(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def areas(key, counts):
    """`counts` has for each code the first of `_COUNTS`. The others are 0."""
    rows = [[code, *given, *[0] * (len(_COUNTS) - len(given))] for code, given in counts.items()]
    return pd.DataFrame(rows, columns=[key, *_COUNTS])


def zip_areas():
    counts = {
        "02134": [60, 10, 20, 5, 1, 4],
        "60619": [40, 90, 80, 0, 1, 6],
        "94110": [100, 0, 0, 15, 0, 0],
        "10020": [0],
        "00601": [10, 0, 990],
    }
    return areas("ZCTA5", counts)
