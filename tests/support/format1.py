"""What the first release stored, from a run on the bundled tickets. These files never change."""

import base64
import gzip
import json
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "fixtures" / "format1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
"""That release's `status`, its answers to some texts, and its consumer groups' offsets."""
TOPICS = sorted(path.name.split(".")[1] for path in (FOLDER / "topics").iterdir())


def stored(topic):
    """A topic's messages, with bytes for keys, values and headers. Compacted topics have their last of each key."""

    def raw(text):
        return None if text is None else base64.b64decode(text)

    lines = gzip.decompress((FOLDER / "topics" / f"tickets.{topic}.jsonl.gz").read_bytes()).splitlines()
    return [
        m | {"key": raw(m["key"]), "value": raw(m["value"]), "headers": [(k, raw(v)) for k, v in m["headers"]]}
        for m in map(json.loads, lines)
    ]
