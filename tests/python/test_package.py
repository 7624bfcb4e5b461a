"""What the wheel holds beside the module, and the manual's examples."""

import doctest
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import evenkeel

CHECKOUT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("evenkeel")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)


def test_the_command_works_beside_a_connection(sales, tmp_path):
    done = run(COMMAND, "sql", tmp_path / "db", "--format", "csv", input="SELECT * FROM revenue ORDER BY 1")
    assert (done.returncode, done.stdout) == (0, "shop,amount\nnorth,42\nsouth,5\n")
    assert run(sys.executable, "-m", "evenkeel", "--version").stdout == f"evenkeel {evenkeel.__version__}\n"
    assert run(COMMAND, "sql", tmp_path / "db", "-c", "SELEC").returncode == 1
    assert run(COMMAND, "sql").returncode == 2


def test_ctrl_c_ends_the_command(tmp_path):
    script = "SELECT 1 AS started; SELECT sum(value % 2) FROM generate_series(1, 1000000000000)"
    with subprocess.Popen([COMMAND, "sql", tmp_path, "-c", script], stdout=subprocess.PIPE, text=True,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:  # noqa: PLW1509
        try:
            assert "started" in process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()


def test_the_stub_matches_the_native_half(tmp_path):
    (tmp_path / "mypy.ini").write_text("[mypy]\nignore_missing_imports = true\n[mypy-pandas.*,polars.*,pyarrow.*]\nfollow_imports = skip\n")
    done = run(sys.executable, "-m", "mypy.stubtest", "--mypy-config-file", "mypy.ini", "evenkeel._evenkeel", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert Path(evenkeel.__file__).with_name("py.typed").exists()


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_of_the_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```pycon\n(.*?)^```$", (CHECKOUT / page).read_text(), re.DOTALL | re.MULTILINE)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, page, page, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS).run(examples)
    assert failed == 0 < tried
