"""A user's own PyFlink job with both stages in it. It prints what they give, and the plan."""

import json
import sys

from pyflink.datastream import StreamExecutionEnvironment
from pyflink.table import StreamTableEnvironment
from pyflink.table.expressions import col

from densiflow.jobs import java, stages


def main():
    java.bind_to_loopback()
    env = StreamExecutionEnvironment.get_execution_environment(stages.configuration())
    env.set_parallelism(1)
    tables = StreamTableEnvironment.create(env)
    tables.get_config().set("python.executable", sys.executable)
    tables.execute_sql(
        """CREATE TABLE orders (
            n BIGINT,
            amount AS CAST(MOD(n * 37, 101) AS DOUBLE),
            risky AS MOD(n * 37, 101) > 50,
            receipt AS NULLIF(n, 7) + 9007199254740992,
            net AS CAST(NULLIF(MOD(n, 1000), 0) AS DECIMAL(6, 2)),
            tip AS CAST(n AS DOUBLE) * CASE WHEN n IN (8, 9) THEN 1e200 ELSE 1 END,
            shop AS 'north',
            ts AS TO_TIMESTAMP_LTZ(1700000000000 + n, 3),
            WATERMARK FOR ts AS ts - INTERVAL '1' SECOND
        ) WITH ('connector' = 'datagen', 'fields.n.kind' = 'sequence',
                'fields.n.start' = '1', 'fields.n.end' = '3000')"""
    )
    orders = tables.from_path("orders")
    scores = stages.density_stage(tables, orders, id="n", value="amount")
    labeled, unlabeled = orders.where(col("n") % 5 == 0), orders.where(col("n") % 5 != 0)
    labels = stages.classify_stage(
        tables, labeled, unlabeled, id="n", time="ts", label="risky", numeric=["amount"]
    )
    fields = stages.density_stage(
        tables,
        orders,
        id="receipt",
        each=["net", "tip"],
        key="shop",
        time="ts",
        outputs=["scores"],
        shards=2,
        expire_after_seconds=3600,
        name="fields",
    )
    stream = tables.to_data_stream(scores.union_all(labels).union_all(fields))
    plan = json.loads(env.get_execution_plan())
    with stream.execute_and_collect() as rows:
        messages = [(row[0], json.loads(row[1])) for row in rows]
    print(json.dumps({"plan": plan, "messages": messages}))


if __name__ == "__main__":
    main()
