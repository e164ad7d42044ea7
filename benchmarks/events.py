"""A made-up web site's users, visits and events, and 30 queries that an analyst might ask of it.

Activity has a long tail: most users come once or twice, and a few come thousands of times.
"""

from pathlib import Path

import duckdb

# Each column is a hash of the row's number, so the same size gives the same data.
_BUILD = """
CREATE TEMP MACRO u(i, salt) AS (hash(hash(i) // 64 + salt) % 1000000 + 0.5) / 1000000;
CREATE TEMP MACRO pick(choices, x) AS choices[1 + floor(len(choices) * x)::INT];
CREATE TABLE pages AS
SELECT i::INT AS id, pick(['blog', 'docs', 'shop', 'help', 'account'], u(i, 1)) AS section,
    '/page/' || i AS path
FROM range(1, 501) t(i);
CREATE TABLE users AS
SELECT i AS id, pick(['US', 'DE', 'IN', 'BR', 'JP', 'FR', 'GB', 'NG'], u(i, 2) ** 2) AS country,
    pick(['free', 'plus', 'team'], u(i, 3) ** 3) AS plan, (18 + 60 * u(i, 4) ** 2)::INT AS age,
    DATE '2024-01-01' + (730 * u(i, 5))::INT AS joined
FROM range({users}) t(i);
CREATE TABLE visits AS
SELECT i AS id, user_id, TIMESTAMP '2026-01-01' + to_seconds(i * 31400000 // {visits}) AS started,
    pick(['phone', 'desktop', 'tablet'], u(i, 7) ** 2) AS device,
    pick(['search', 'direct', 'social', 'email', 'ads'], u(i, 8) ** 2) AS channel,
    (-240 * ln(u(i, 9)))::INT AS seconds
FROM (
    SELECT row_number() OVER (ORDER BY hash(user_id, n), user_id, n) - 1 AS i, user_id
    FROM (
        SELECT id AS user_id, unnest(range(least(2 * u(id, 6) ** (-1 / 1.5), 20000)::INT)) AS n
        FROM users
    )
)
WHERE i < {visits} ORDER BY i;
CREATE TABLE events AS
SELECT id AS visit_id, user_id, started + to_seconds(20 * n) AS happened,
    pick(['view', 'click', 'search', 'cart', 'purchase'], u(i, 11) ** 3) AS kind,
    (1 + floor(500 * u(i, 12) ** 3))::INT AS page_id, -400 * ln(u(i, 13)) AS load_ms,
    CASE WHEN kind = 'purchase' THEN (5 + 200 * u(i, 14) ** 2)::DECIMAL(9, 2) END AS revenue,
    'site' || floor(1 / u(i, 15) ** 1.5)::BIGINT || '.example' AS referrer
FROM (
    SELECT *, id * 16 + n AS i
    FROM (SELECT *, unnest(range(1 + floor(11 * u(id, 10))::INT)) AS n FROM visits)
)
LIMIT {events};
"""


def build_events(path: Path, events: int) -> None:
    visits = events * 2 // 11
    with duckdb.connect(path) as connection:
        connection.execute(_BUILD.format(users=visits // 5, visits=visits, events=events))


# In the SQL that DuckDB and PostgreSQL share, so that the server gets the same text.
QUERIES = {
    "count": "SELECT COUNT(*) FROM events",
    "count by kind": "SELECT kind, COUNT(*) FROM events GROUP BY kind",
    "revenue by month": """
        SELECT date_trunc('month', happened), SUM(revenue) FROM events
        WHERE kind = 'purchase' GROUP BY 1 ORDER BY 1""",
    "mean and deviation": "SELECT kind, AVG(load_ms), STDDEV(load_ms) FROM events GROUP BY kind",
    "percentiles": """
        SELECT percentile_cont(0.9) WITHIN GROUP (ORDER BY load_ms),
            percentile_cont(0.99) WITHIN GROUP (ORDER BY load_ms)
        FROM events WHERE kind = 'search' """,
    "one week by hour": """
        SELECT extract(hour FROM happened), COUNT(*) FROM events
        WHERE happened >= '2026-03-02' AND happened < '2026-03-09' GROUP BY 1""",
    "funnel with FILTER": """
        SELECT COUNT(*) FILTER (WHERE kind = 'view'), COUNT(*) FILTER (WHERE kind = 'cart'),
            COUNT(*) FILTER (WHERE kind = 'purchase') FROM events""",
    "histogram": """
        SELECT floor(load_ms / 250) * 250, COUNT(*) FROM events WHERE load_ms < 3000 GROUP BY 1""",
    "active users": "SELECT COUNT(DISTINCT user_id) FROM events WHERE happened >= '2026-10-01'",
    "monthly active users": """
        SELECT date_trunc('month', started), COUNT(DISTINCT user_id) FROM visits GROUP BY 1""",
    "top referrers, undeclared": """
        SELECT referrer, COUNT(*) AS n FROM events GROUP BY referrer ORDER BY n DESC LIMIT 20""",
    "text search": "SELECT kind, COUNT(*) FROM events WHERE referrer LIKE 'site1%' GROUP BY kind",
    "join to a public table": """
        SELECT section, COUNT(*), AVG(load_ms) FROM events JOIN pages ON page_id = pages.id
        GROUP BY section""",
    "top pages": """
        SELECT path, COUNT(*) AS n FROM events JOIN pages ON page_id = pages.id
        GROUP BY path ORDER BY n DESC LIMIT 10""",
    "join to users": """
        SELECT country, plan, SUM(revenue) FROM events JOIN users ON user_id = users.id
        GROUP BY country, plan""",
    "join of three tables": """
        SELECT channel, plan, SUM(revenue) FROM events e
        JOIN visits v ON e.visit_id = v.id AND e.user_id = v.user_id
        JOIN users u ON v.user_id = u.id WHERE kind = 'purchase' GROUP BY channel, plan""",
    "ROLLUP": """
        SELECT device, channel, COUNT(*), AVG(seconds) FROM visits
        GROUP BY ROLLUP (device, channel)""",
    "moving average by day": """
        SELECT started::DATE, AVG(COUNT(*)) OVER (ORDER BY started::DATE ROWS 6 PRECEDING)
        FROM visits GROUP BY 1""",
    "bounce rate, with HAVING": """
        SELECT channel, AVG(CASE WHEN seconds < 10 THEN 1 ELSE 0 END) FROM visits
        GROUP BY channel HAVING COUNT(*) > 10""",
    "median": """
        SELECT device, percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FROM visits
        GROUP BY device""",
    "correlation": "SELECT corr(seconds, age) FROM visits JOIN users ON user_id = users.id",
    "users by age and plan": """
        SELECT floor(age / 10.0) * 10, plan, COUNT(*) FROM users GROUP BY 1, 2""",
    "buyers, with EXISTS": """
        SELECT country, COUNT(*) FROM users
        WHERE EXISTS (SELECT 1 FROM events WHERE user_id = users.id AND kind = 'purchase')
        GROUP BY country""",
    "lapsed users, with NOT IN": """
        SELECT plan, COUNT(*) FROM users
        WHERE id NOT IN (SELECT user_id FROM visits WHERE started >= '2026-07-01')
        GROUP BY plan""",
    "visits for each user": """
        SELECT least(n, 20), COUNT(*)
        FROM (SELECT user_id, COUNT(*) AS n FROM visits GROUP BY user_id) t GROUP BY 1""",
    "spending for each user": """
        SELECT plan, AVG(least(coalesce(spent, 0), 2000)) FROM users
        LEFT JOIN (SELECT user_id, SUM(revenue) AS spent FROM events GROUP BY 1) t ON user_id = id
        GROUP BY plan""",
    "first visits, with a window": """
        SELECT channel, COUNT(*) FROM (
            SELECT channel, row_number() OVER (PARTITION BY user_id ORDER BY started) AS nth
            FROM visits
        ) t WHERE nth = 1 GROUP BY channel""",
    "cohorts": """
        SELECT date_trunc('quarter', joined), extract(quarter FROM started), COUNT(*)
        FROM visits JOIN users ON user_id = users.id GROUP BY 1, 2""",
    "above the average": """
        SELECT device, COUNT(*) FROM visits
        WHERE seconds > (SELECT AVG(seconds) FROM visits) GROUP BY device""",
    "UNION ALL": """
        SELECT what, COUNT(*) FROM (
            SELECT 'visit' AS what FROM visits WHERE device = 'phone'
            UNION ALL SELECT 'purchase' FROM events WHERE kind = 'purchase'
        ) t GROUP BY what""",
}
