"""Executes examples/notebook.ipynb in a real Jupyter kernel, and then presses its stop button.

scripts/test-notebook installs what this needs, and runs it.
"""

import json
import re
from pathlib import Path

from jupyter_client.manager import run_kernel

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
PATIENCE_S = 60  # Only a failing test waits this long.


def execute(client, source, on_text=lambda text: None):
    """Returns all that the cell printed, and the name of its exception."""
    texts = []

    def receive(message):
        content = message["content"]
        texts.append(content.get("text") or content.get("data", {}).get("text/plain", ""))
        on_text(texts[-1])

    reply = client.execute_interactive(source, output_hook=receive, timeout=PATIENCE_S, stop_on_error=False)
    return "".join(texts), reply["content"].get("ename")


def main():
    output = ""
    cells = json.loads((EXAMPLES / "notebook.ipynb").read_text())["cells"]
    with run_kernel(cwd=EXAMPLES) as client:
        for source in ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"):
            text, error = execute(client, source)
            assert not error, f"{error} in:\n{source}\n{text}"
            output += text
        for wanted in (
            "longhaul CPU device",
            r"TimedOut\(",
            "still there: 500000500000",
            "a new total: 2000001000000",
            r"add_up: [23] launches ran as \d+ slices, by threads",
        ):
            assert re.search(wanted, output), f"no {wanted!r} in:\n{output}"

        presses = []

        def stop_at_tqdms_bar(text):
            if not presses and re.search(r"add_up: \d+s elapsed, <0.1% done, .* left \|", text):
                presses.append(text)
                client.parent.interrupt_kernel()

        text, error = execute(client, "adder.add_up(2**62)", stop_at_tqdms_bar)
        assert error == "KeyboardInterrupt", (error, text)
        text, error = execute(client, "adder.total(), adder.add_up(100)")
        assert (text.strip()[-21:], error) == ("(2000001000000, 5050)", None), (error, text)
    print("the notebook passed")


if __name__ == "__main__":
    main()
