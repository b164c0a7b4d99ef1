"""Formats records as a Markdown table that also reads well in a terminal."""

from benchmarks.rows import OURS, Record

_HEADER = ["Row", "Library", "Warm", "Ratio", "Host", "First", "MB", "Wrong", "Differs", "Note"]


def markdown(rows: dict[str, dict[str, Record]]) -> str:
    """Return one line for each contender that ran, then the reasons why others did not."""
    lines, absent = [_HEADER], set()
    for row, records in rows.items():
        title = row
        for name, record in records.items():
            if record["status"].startswith("not run"):
                absent.add(f"- {name}: {record['status']}")
            else:
                lines.append([title, name, *_cells(record, records.get(OURS, {}))])
                title = ""
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    ruled = [[head, "-" * len(head), *body] for head, *body in padded]
    table = [f"| {' | '.join(line)} |" for line in zip(*ruled, strict=True)]
    return "\n".join([*table, "", *sorted(absent)]).strip()


def duration(seconds: float | None) -> str:
    """Give three digits and a unit."""
    if seconds is None:
        return ""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _cells(record: Record, ours: Record) -> list[str]:
    compared = record is not ours and "seconds" in record and "seconds" in ours
    notes = {
        record["status"].replace("|", "/"): record["status"] != "ok",
        "timed once": len(record.get("times", ())) == 1,
        "another run": compared and record["run"] != ours["run"],
        f"{record.get('iterations')} iterations": "iterations" in record,
        record.get("score", ""): "score" in record,
    }
    return [
        duration(record.get("seconds")),
        f"{record['seconds'] / ours['seconds']:.2f}x" if compared else "",
        duration(record.get("host_seconds")),
        duration(record.get("first_seconds")),
        f"{record['peak_bytes'] / 1e6:,.0f}" if "peak_bytes" in record else "",
        f"{record['wrong']:,} of {record['checked']:,}" if "wrong" in record else "",
        f"{record['differs']:,}" if "differs" in record else "",
        "; ".join(note for note, applies in notes.items() if applies),
    ]
