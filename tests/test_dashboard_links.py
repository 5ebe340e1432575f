import json

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards.panels import board


def test_links_to_the_other_dashboards_are_not_put_away_in_a_menu():
    (link,) = json.loads(JSONEncoder().encode(board("overview", "Overview", [])))["links"]
    assert link["tags"] == ["driftcache"]
    assert "placement" not in link
