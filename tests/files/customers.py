"""A generated table of customers in known segments, and the ways in which people save it."""

import csv
from datetime import date, timedelta

import numpy as np
import xlsxwriter

HEADER = [
    "Customer ID",
    "Name",
    "Phone",
    "Age",
    "Spend",
    "Discount",
    "Newsletter",
    "Plan",
    "Joined",
]
# Age, spend, discount, the chance of yes, the plan and the day of joining. The second and third
# segments differ only in their plan, and the first and last only in their date.
SEGMENTS = [
    (25, 300, 0.30, 0.0, "Basic", 100),
    (55, 9000, 0.05, 1.0, "Family", 100),
    (55, 9000, 0.05, 1.0, "Business", 100),
    (25, 300, 0.30, 0.0, "Basic", 2000),
]


def customers(n, seed, gaps=True):
    """Return typed rows, with None for a gap, and the segment of each."""
    rng = np.random.default_rng(seed)
    truth, rows = rng.integers(len(SEGMENTS), size=n), []
    for i, segment in enumerate(truth):
        age, spend, discount, yes, plan, day = SEGMENTS[segment]
        rows.append(
            [
                10_000 * (seed + 1) + 7 * i,
                f"Customer {seed}-{i}",
                f"+1 202 555 {i:04}",
                round(rng.normal(age, 2)),
                round(spend * rng.lognormal(0, 0.2), 2),
                round(rng.normal(discount, 0.015), 3),
                bool(rng.random() < yes),
                plan,
                date(2019, 1, 1) + timedelta(day + int(rng.integers(90))),
            ]
        )
        if gaps and i % 20 in (7, 13):
            rows[-1][3 if i % 20 == 7 else 4] = None
    return rows, truth


def save_workbook(path, rows):
    """Store numbers as numbers, with the formats that show them as money, shares and dates."""
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        styles = {4: "$#,##0.00", 5: "0.0%", 8: "dd/mm/yyyy"}
        styles = {j: workbook.add_format({"num_format": code}) for j, code in styles.items()}
        sheet.write_row(0, 0, HEADER)
        for i, row in enumerate(rows, 1):
            for j, cell in enumerate(row):
                sheet.write(i, j, cell, styles.get(j))


def _swapped(text, group):
    return text.replace(",", "_").replace(".", ",").replace("_", group)


# The delimiter, a gap, and how to spell money, a share, a flag, a plan and a date.
LOCALES = {
    "plain": (",", "", str, str, lambda b: str(int(b)), str, str),
    "american": (
        ",",
        "N/A",
        "${:,.2f}".format,
        "{:.1%}".format,
        lambda b: "Yes" if b else "No",
        str,
        lambda d: f"{d.month}/{d.day}/{d.year}",
    ),
    "german": (
        ";",
        "-",
        lambda x: _swapped(f"{x:,.2f} €", "."),
        lambda x: _swapped(f"{100 * x:.1f} %", "."),
        lambda b: "ja" if b else "nein",
        str.upper,
        "{:%d.%m.%Y}".format,
    ),
    "french": (
        ";",
        "",
        lambda x: _swapped(f"{x:,.2f}\u00a0€", "\u202f"),
        lambda x: _swapped(f"{100 * x:.1f}\u00a0%", ""),
        lambda b: "VRAI" if b else "FAUX",
        " {} ".format,
        "{:%d/%m/%Y}".format,
    ),
    "swiss": (
        "\t",
        "#N/A",
        lambda x: f"CHF {x:,.2f}".replace(",", "'"),
        "{:.1%}".format,
        lambda b: "y" if b else "n",
        str.lower,
        "{:%d %b %Y}".format,
    ),
}


def save_csv(path, rows, locale, order=slice(None)):
    delimiter, gap, *spellings = LOCALES[locale]
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(HEADER[order])
        for row in rows:
            cells = zip([str] * 4 + spellings, row, strict=True)
            writer.writerow([gap if cell is None else spell(cell) for spell, cell in cells][order])
