"""The examples of docs/python.md, as written but for the port."""

import pathlib
import re
import subprocess
import sys

from support import command_server

PAGE = (pathlib.Path(__file__).parents[3] / "docs/python.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _install, start = blocks("sh")
    files, flags = start.split("kemtls server")
    subprocess.run(["sh", "-ec", files], check=True)
    with command_server(flags) as port:
        examples = [example.replace("4433", str(port)) for example in blocks("python")]
        results = [
            subprocess.run(
                [sys.executable, "-W", "error", "-c", it], capture_output=True, text=True
            )
            for it in examples
        ]
    assert [(it.returncode, it.stderr) for it in results] == [(0, "")] * 3
    assert results[0].stdout == "hello\n\n"
    assert results[1].stdout == "hello over kemtls-pdk with X25519MLKEM768\n"
    assert "client KEMEncapsulation" in results[2].stdout
