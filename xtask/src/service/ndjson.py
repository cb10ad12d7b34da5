"""Lets schemathesis check the last line of an NDJSON reply against its schema."""

import json

import schemathesis


@schemathesis.deserializer("application/x-ndjson")
def last_line(_context, response):
    return json.loads(response.content.splitlines()[-1])
