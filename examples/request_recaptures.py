"""Ask for a new capture whenever matchwatch does not trust an answer.

    python examples/request_recaptures.py localhost:9092 [TOPIC]

It needs only kafka-python. Put your gate's own calls in `act`.
"""

import json
import sys

from kafka import KafkaConsumer

STEPS = {
    "rematch": "hold the gate for the re-match",
    "accept": "go on with the answer {answer}",
    "recapture": "request a new capture ({reason})",
    "review": "call an operator ({reason})",
}


def act(alert: dict) -> None:
    # The verdict on a re-match names the first search in `rematch_of`. An alert can arrive twice,
    # so a real gate acts only on the first final verdict for a search.
    search = alert.get("rematch_of", alert["id"])
    step = STEPS[alert["action"]].format(answer=json.dumps(alert["answer"]), reason=alert["reason"])
    print(f"{search}: {step}", flush=True)


def main(servers: str, topic: str = "match.alerts") -> None:
    with KafkaConsumer(
        topic,
        bootstrap_servers=servers,
        group_id="recapture-requests",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
    ) as consumer:
        while True:
            if polled := consumer.poll(timeout_ms=1000):
                for records in polled.values():
                    for record in records:
                        act(json.loads(record.value))
                consumer.commit()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:] or ["localhost:9092"])
    except KeyboardInterrupt:
        sys.exit(130)
