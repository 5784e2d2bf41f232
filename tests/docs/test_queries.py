import duckdb

from support.fleet import QUERIES, check_answers, export_fleet


def test_the_queries_find_what_was_planted_in_duckdb():
    export_fleet()
    with duckdb.connect() as database:
        database.sql("CREATE VIEW spans AS FROM 'spans/*.parquet'")
        check_answers([list(database.sql(query).to_arrow_table().to_pylist()[0].values()) for query in QUERIES])
