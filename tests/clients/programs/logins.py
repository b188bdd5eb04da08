"""Logs in with confluent-kafka. tests/security/sasl/clients.rs has the dialogue.

logins.py AUTHORITY TOKEN_URL CASE...
"""

import os
import sys
import time
from threading import Thread

from confluent_kafka import KafkaError, Producer


def run(authority, token_url, name, protocol, address, mechanism, user, secret):
    outcomes = []

    def on_error(error):
        if error.code() == KafkaError._AUTHENTICATION:
            outcomes.append(f"refused {error}")

    def on_delivery(error, _message):
        outcomes.append(f"refused {error}" if error else "accepted")

    settings = {
        "client.id": name,
        "security.protocol": protocol,
        "bootstrap.servers": address,
        "ssl.ca.location": authority,
        "sasl.mechanism": mechanism,
        "error_cb": on_error,
    }
    if mechanism == "OAUTHBEARER":
        settings["sasl.oauthbearer.method"] = "oidc"
        settings["sasl.oauthbearer.token.endpoint.url"] = token_url
        settings["sasl.oauthbearer.client.id"] = user
        settings["sasl.oauthbearer.client.secret"] = secret
    else:
        settings |= {"sasl.username": user, "sasl.password": secret}
    producer = Producer(settings)
    producer.produce("logins", name, on_delivery=on_delivery)
    while not outcomes:
        producer.poll(0.1)
    # One write, since the threads share the output.
    os.write(1, f"{name} {outcomes[0]}\n".encode())
    while outcomes[0] == "accepted":
        time.sleep(0.1)
        producer.produce("logins", name)
        producer.flush()


for case in sys.argv[3:]:
    Thread(target=run, args=[*sys.argv[1:3], *case.split(",")]).start()
