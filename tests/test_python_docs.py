import re
from dataclasses import fields
from pathlib import Path

import pcacodec

PAGE = (Path(__file__).parents[1] / "docs" / "python.md").read_text(encoding="utf-8")


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), {})
    assert "truncated" in capsys.readouterr().out
    assert (tmp_path / "planet.pcd").exists()


def test_every_option_and_public_function_is_described():
    names = [field.name for field in fields(pcacodec.Options) + fields(pcacodec.Summary)]
    names += [name for name in pcacodec.__all__ if name not in ("Info", "Options")]
    assert [name for name in names if not re.search(rf"`{name}[`(]", PAGE)] == []
    assert all(hasattr(pcacodec, name) for name in pcacodec.__all__)
