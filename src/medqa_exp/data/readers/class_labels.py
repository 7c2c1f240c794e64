"""`datasets` stores a class as a number and lists the names apart. This puts the names back."""

from typing import Any

from medqa_exp.data.readers.rows import FileRows, Number


class ClassName(str):
    """A class's name, with all the class names of its column in `names`."""

    names: list[str]


def with_class_names(table: FileRows, features: dict[str, Any]) -> FileRows:
    """`features` describes the records' fields, as `datasets.Features.to_dict` does."""
    labelled = {name: x for name, x in features.items() if "'ClassLabel'" in repr(x)}
    for _, row in table.rows:
        for name in labelled.keys() & row.keys():
            row[name] = _named(row[name], labelled[name])
    return table


def _named(value: Any, feature: Any) -> Any:
    if not feature or value is None or isinstance(value, ClassName):
        return value
    if isinstance(feature, list):  # the older way to describe a list
        feature = {"feature": feature[0]}
    if isinstance(value, list):
        return [_named(one, feature.get("feature", feature)) for one in value]
    if isinstance(value, dict):
        fields = feature["feature"] if feature.get("_type") == "Sequence" else feature
        return {name: _named(one, fields.get(name)) for name, one in value.items()}
    if feature.get("_type") != "ClassLabel":
        return value
    names, text = [str(name) for name in feature["names"]], str(value)
    if isinstance(value, int | Number) or text not in names:  # a text file may hold either
        if not text.isdecimal() or int(text) >= len(names):
            return value  # such as the -1 of a hidden key
        text = names[int(text)]
    name = ClassName(text)
    name.names = names
    return name
