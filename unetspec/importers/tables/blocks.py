"""Makes a block of each section that others read only at its end."""

from itertools import groupby

from unetspec.importers.draft import free_name
from unetspec.importers.tables.entries import Section
from unetspec.importers.tidy import PART, Plain
from unetspec.ir.ops import OPS
from unetspec.spec.writer import COMMENT


def _reads(row: Plain) -> list[str]:
    sources = row.get("from", [])
    named = [row[key] for key in ("like", "indices") if key in row]
    return [*(sources if isinstance(sources, list) else [sources]), *named]


def make_blocks(document: Plain, sections: list[Section]) -> None:
    """The rows carry the `id` of their section."""
    by_id, rows = {id(section): section for section in sections}, document["layers"]
    outputs: list[str] = document["outputs"] or [rows[-1]["name"]]
    taken = {*document["inputs"], *(row["name"] for row in rows if "name" in row)}
    blocks, layers = dict[str, Plain](), list[Plain]()
    for key, run in groupby(rows, lambda row: row[PART]):
        section, own = by_id[key], list(run)
        inner, last = {row.get("name") for row in own}, own[-1]
        outside = [row for row in rows if row[PART] != key]
        leaks = (inner - {last.get("name"), None}) & {
            *outputs,
            *(name for row in outside for name in _reads(row)),
        }
        # Only top-level rows can hold claims, and a pool's indices cannot leave their block.
        has_claims = any("expect" in row for row in own[:-1]) and not section.instances
        needs = list(
            dict.fromkeys(
                n for row in own[1:] for n in _reads(row) if n not in inner and n != "prev"
            )
        )
        is_open = (
            leaks
            or any(row.get("indices") in needs for row in own)
            or (isinstance(own[0].get("from"), list) or own[0].keys() & {"like", "indices"})
        )
        if not section.title or has_claims or is_open or not (len(own) > 1 or section.instances):
            if section.instances:
                document["assumed"].append(
                    f"`{section.title}` is there once, since rows outside it read its inner rows"
                )
            if section.title:
                own[0][COMMENT] = "; ".join(filter(None, [section.title, own[0].get(COMMENT)]))
            layers += own
            continue
        block = free_name(section.title.lower(), {*OPS, *blocks})
        first = free_name("x", {*inner, *needs})
        blocks[block] = {
            "inputs": [first, *needs] if needs or first != "x" else None,
            "layers": own,
        }
        source = own[0].pop("from", "prev")
        if section.instances and source == "prev":
            source = (
                layers[-1].setdefault("name", free_name("shared", taken))
                if layers
                else next(iter(document["inputs"]))
            )
            document["assumed"].append(
                f"{' and '.join(section.instances)} read the same input, and "
                "each has its own weights"
            )
        claimed = last.get("expect")
        shape = claimed.get("output") if isinstance(claimed, dict) else claimed
        names = [free_name(name, taken - inner) for name in section.instances or [block]]
        taken |= {*names}
        for name in names:
            call = {
                "name": name,
                "op": block,
                "from": [source, *needs] if needs else source,
                "expect": shape,
            }
            layers.append(
                {key: value for key, value in call.items() if value not in (None, "prev")}
            )
        for row in own:
            row.pop("expect", None)
        renamed = {last.get("name"): names[0]}
        for row in outside:
            for field in row.keys() & {"from", "like"}:
                row[field] = (
                    [renamed.get(n, n) for n in row[field]]
                    if isinstance(row[field], list)
                    else renamed.get(row[field], row[field])
                )
        outputs = [
            own for name in outputs for own in (names if name == last.get("name") else [name])
        ]
        outputs += [name for name in names[:-1] if name not in outputs]
    for row in rows:
        del row[PART]
    document |= {
        "blocks": blocks,
        "layers": layers,
        "outputs": None if outputs == [layers[-1].get("name")] else outputs,
    }
