from support.fleet import QUERIES, check_answers, export_fleet
from support.interop import evaluate, needs_interop

pytestmark = needs_interop

FIRST_ROWS = """
    import json, os, sys
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    spark.read.parquet("spans").createTempView("spans")
    result = json.loads(json.dumps([list(spark.sql(query).first()) for query in sys.argv[1:]], default=str))
"""


def test_the_queries_find_what_was_planted_in_spark():
    export_fleet()
    check_answers(evaluate(FIRST_ROWS, *QUERIES))
