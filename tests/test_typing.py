from mypy import api

from tests.test_docs import ROOT, examples


def test_the_readme_example_passes_strict_type_checking_and_a_wrong_call_does_not(tmp_path):
    good = examples(ROOT / "README.md")[0]
    (tmp_path / "good.py").write_text(good, "utf-8")
    (tmp_path / "wrong.py").write_text(good + 'once("pay", pay, amount="100")\n', "utf-8")
    options = ["--strict", "--config-file=", f"--cache-dir={ROOT / '.mypy_cache/example'}"]
    report, _, _ = api.run([*options, str(tmp_path / "good.py"), str(tmp_path / "wrong.py")])
    [error] = [line for line in report.splitlines() if ": error:" in line]
    assert "wrong.py" in error and '"amount"' in error
