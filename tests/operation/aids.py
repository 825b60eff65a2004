import re

from prometheus_client.parser import text_string_to_metric_families


def parse_metrics(text):
    """As {(name, *label values): value}, with the labels in the order of their names."""
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value for sample in samples}


def metrics_url(daemon):
    daemon.wait_for_log("Serving /metrics")
    return f"http://127.0.0.1:{re.search(r'Serving /metrics on [0-9.]+, port ([0-9]+)', daemon.log())[1]}"
