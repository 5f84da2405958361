"""A table gives the same numbers and labels however it was saved."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_da.datamodules import Tables
from lightning_da.errors import UsageError

TABLE = pd.DataFrame(
    {
        "größe": [20.63, 19.34, np.nan, 20.52, 17.3, 18.0],
        "load": [1861.4, 1537.6, 1202.6, 1131.3, 1316.9, 1000.0],
        "site": ["depot", "north yard"] * 3,
        "date": pd.to_datetime(["2024-03-01", "2024-03-14"] * 3),
        "label": ["worn bearing", "Lüfter", "Lüfter"] * 2,
    }
)
TEXT = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)
EXPECTED = np.column_stack([TABLE.iloc[:, :2], TABLE.site == "depot", TABLE.site != "depot"]).astype(np.float32)


def write(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))


def titled_workbook(name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame(["Measured in March"]).to_excel(book, sheet_name="Notes", header=False, index=False)
        pd.DataFrame(["Pump log"]).to_excel(book, sheet_name="Data", header=False, index=False)
        TABLE.to_excel(book, sheet_name="Data", startrow=2, index=False)


SAVED_AS = {
    "excel.csv": lambda name: TABLE.to_csv(name, index=False, sep=";", decimal=",", encoding="cp1252"),
    "unicode.txt": lambda name: TABLE.to_csv(name, index=False, sep="\t", encoding="utf-16"),
    "book.xlsx": lambda name: TABLE.to_excel(name, index=False),
    "titled.xlsx": titled_workbook,
    "table.csv.gz": lambda name: TABLE.to_csv(name, index=False),
    "table.TSV.xz": lambda name: TABLE.to_csv(name, index=False, sep="\t"),
    "table.jsonl": lambda name: TABLE.to_json(name, orient="records", lines=True, date_format="iso"),
    "write_table.txt": lambda name: TABLE.to_csv(name, sep=" ", index_label=False, na_rep="NA", quoting=2),
    "write_table.tsv": lambda name: TABLE.to_csv(name, sep="\t", index_label=False, na_rep="NA"),
    "spaces.dat": lambda name: write(name, TABLE.to_csv(index=False, sep=" ", na_rep="?").replace(" 1", "   1")),
    "comments.csv": lambda name: write(name, f"# device: x, v1\n# a,b,c,d,e\n{TEXT}# end\n".replace("\n17", "\n#\n17")),
    "commented_header.csv": lambda name: write(name, f"# {TEXT}"),
    "units.csv": lambda name: write(name, f"{HEADER}\n°C,Pa,,,\n{BODY}"),
    "index_twice.csv": lambda name: TABLE.reset_index(names="Unnamed: 0").to_csv(name),
    "reset_index.csv": lambda name: TABLE.reset_index().to_csv(name, index=False),
    "errors.csv": lambda name: TABLE.to_csv(name, index=False, na_rep="#DIV/0!"),
    "spacers.csv": lambda name: write(name, TEXT.replace("\n17", "\n,,,,\n17") + ",,,,\n"),
    "old_mac.csv": lambda name: write(name, TEXT.replace("\n", "\r")),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_it_is_read_as_the_clean_file_is(name):
    SAVED_AS[name](name)
    write("clean.csv", TEXT)
    for source in (name, "clean.csv"):
        data = Tables(source, name, val_fraction=0)
        (batch,) = data.predict_dataloader()
        np.testing.assert_array_equal(batch.x, EXPECTED)
        assert [data.class_names[label] for label in batch.y] == TABLE.label.tolist()
        assert data.target_ids() == list("012345")


@pytest.mark.parametrize("name", ["猫", "é", "38 ℃, 6 µm, № 17"])
def test_utf8_is_never_taken_for_another_encoding(name):
    write("table.csv", f'a,label\n1,"{name}"\n' + "2,x\n3,x\n" * 500)
    assert name in Tables("table.csv").class_names


def test_what_is_ambiguous_or_damaged_is_named():
    with pd.ExcelWriter("two.xlsx") as book:
        for sheet in ("March", "April"):
            TABLE.to_excel(book, sheet_name=sheet, index=False)
    Path("short.csv.gz").write_bytes(gzip.compress(TEXT.encode())[:-20])
    write("text.xlsx", TEXT)
    write("russian.csv", "a,label\n1,износ\n2,норма\n", "cp1251")
    write("nested.jsonl", '{"a": [1, 2], "label": "x"}')
    causes = {
        "russian.csv": "UTF-8",
        "two.xlsx": "sheets March, April",
        "short.csv.gz": "again",
        "text.xlsx": "workbook",
        "nested.jsonl": "lists",
    }
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            Tables(name).train_dataloader()
