"""An unsigned token, which Kafka's default OAUTHBEARER validator takes."""

import base64
import json
import time


def token():
    expiry = time.time() + 600
    parts = ({"alg": "none"}, {"sub": "app", "iat": expiry - 600, "exp": expiry})
    return "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    ), expiry
