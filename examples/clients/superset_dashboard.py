"""Build a Superset dashboard on the demo's shop, open it in Chromium, and refresh it.

Needs `dpsql serve`, the Superset of superset.sh, `pip install playwright` and chromium:

    SUPERSET_PASSWORD=... python superset_dashboard.py URL shop/shop.duckdb dashboard.png

URL is the server's, as in postgresql://analyst:password@127.0.0.1:5433/shop.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, Response, sync_playwright

SUPERSET = "http://127.0.0.1:8088"
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
OFFLINE += ["--disable-background-networking", "--disable-component-update"]

MEAN = {"expressionType": "SIMPLE", "aggregate": "AVG", "column": {"column_name": "spent"}}
MEAN["label"] = "Mean spent"
CHARTS = {
    "Customers": {"viz_type": "big_number_total", "metric": "count", "y_axis_format": ",d"},
    "Mean spent by plan": {
        "viz_type": "echarts_timeseries_bar",
        "x_axis": "plan",
        "metrics": [MEAN],
        "show_legend": False,
    },
    "New customers each quarter, in the two largest regions": {
        "viz_type": "echarts_timeseries_line",
        "x_axis": "joined",
        "time_grain_sqla": "P3M",
        "metrics": ["count"],
        "groupby": ["region"],
        "limit": 2,
    },
}
ROWS = [{0: 4, 1: 8}, {2: 12}]  # each chart's number, and its width in twelfths


class Superset:
    """Its REST API, called with the browser's login."""

    def __init__(self, page: Page) -> None:
        page.goto(f"{SUPERSET}/login/")
        page.fill("#username", "admin")
        page.fill("#password", os.environ["SUPERSET_PASSWORD"])
        page.keyboard.press("Enter")
        page.wait_for_url("**/welcome/**")
        self._request, self._headers = page.request, {}
        self._headers["X-CSRFToken"] = self.call("GET", "security/csrf_token/")["result"]

    def call(self, method: str, path: str, **body: object) -> dict:
        response = self._request.fetch(
            f"{SUPERSET}/api/v1/{path}", method=method, headers=self._headers, data=body or None
        )
        if not response.ok:
            sys.exit(f"{path}: {response.text()}")
        return response.json()


def sync_tables(superset: Superset, url: str) -> dict[str, int]:
    database = superset.call("POST", "database/", database_name="dpsql", sqlalchemy_uri=url)["id"]
    tables = superset.call("GET", f"database/{database}/tables/?q=(schema_name:public)")["result"]
    return {
        name: superset.call(
            "POST", "dataset/", database=database, schema="public", table_name=name
        )["id"]
        for name in (table["value"] for table in tables)
    }


def build(superset: Superset, dataset: int) -> int:
    dashboard = superset.call("POST", "dashboard/", dashboard_title="Shop", published=True)["id"]
    charts = [
        superset.call(
            "POST",
            "chart/",
            slice_name=title,
            viz_type=form["viz_type"],
            datasource_id=dataset,
            datasource_type="table",
            dashboards=[dashboard],
            params=json.dumps({"datasource": f"{dataset}__table", "row_limit": 1000, **form}),
        )["id"]
        for title, form in CHARTS.items()
    ]
    plan_filter = {
        "id": "NATIVE_FILTER-plan",
        "type": "NATIVE_FILTER",
        "name": "Plan",
        "filterType": "filter_select",
        "targets": [{"datasetId": dataset, "column": {"name": "plan"}}],
        "controlValues": {"multiSelect": True},
        "defaultDataMask": {"extraFormData": {}, "filterState": {}},
        "scope": {"rootPath": ["ROOT_ID"], "excluded": []},
        "cascadeParentIds": [],
    }
    superset.call(
        "PUT",
        f"dashboard/{dashboard}",
        position_json=json.dumps(layout(charts)),
        json_metadata=json.dumps({"native_filter_configuration": [plan_filter]}),
    )
    return dashboard


def layout(charts: list[int]) -> dict:
    nodes: dict = {"DASHBOARD_VERSION_KEY": "v2"}

    def add(name: str, kind: str, parents: list[str], **meta: object) -> list[str]:
        nodes[name] = {"id": name, "type": kind, "parents": parents, "children": [], "meta": meta}
        if parents:
            nodes[parents[-1]]["children"].append(name)
        return [*parents, name]

    grid = add("GRID_ID", "GRID", add("ROOT_ID", "ROOT", []))
    for number, widths in enumerate(ROWS):
        row = add(f"ROW-{number}", "ROW", grid, background="BACKGROUND_TRANSPARENT")
        for chart, width in widths.items():
            add(f"CHART-{chart}", "CHART", row, chartId=charts[chart], width=width, height=40)
    return nodes


@contextmanager
def answered(page: Page, queries: int) -> Iterator[None]:
    """Wait for that many answers, each of them from dpsql and not from Superset's cache."""
    answers = []

    def listen(response: Response) -> None:
        if "/chart/data" in response.url:
            answers.append(response)

    page.on("response", listen)
    yield
    while len(answers) < queries:
        page.wait_for_event("response")
    page.remove_listener("response", listen)
    for answer in answers:
        if not answer.ok or answer.json()["result"][0]["is_cached"]:
            sys.exit(f"No new answer from the server: {answer.text()}")


def spent(data: str) -> float:
    command = [sys.executable, "-m", "dpsql", "budget", data, "--format", "json"]
    return json.loads(subprocess.check_output(command))["spent"]


def main(url: str, data: str, screenshot: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1280, "height": 860})
        page.set_default_timeout(120_000)
        superset = Superset(page)
        datasets = sync_tables(superset, url)
        print(f"{len(datasets)} tables synced    ε = {spent(data)}")
        dashboard = build(superset, datasets["customers"])

        for step in ("dashboard opened", "refreshed", "refreshed again"):
            with answered(page, len(CHARTS) + 1):
                page.goto(f"{SUPERSET}/superset/dashboard/{dashboard}/?force=true")
            print(f"{step:<18} ε = {spent(data)}")
        page.wait_for_timeout(4000)  # the charts are animated
        page.screenshot(path=screenshot)

        with answered(page, len(CHARTS)):
            page.get_by_role("combobox", name="Plan").click()
            page.get_by_title("premium").click()
            page.get_by_role("button", name="Apply filters").click()
        print(f"filtered by plan   ε = {spent(data)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
