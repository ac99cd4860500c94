"""The SDK under test."""
import http.client
import json
import os


def book(city, weight):
    connection = http.client.HTTPConnection("127.0.0.1", 8765)
    connection.request("POST", "/parcels", json.dumps([city, weight]), {"Authorization": os.environ["PARCELS_TOKEN"]})
    if connection.getresponse().status != 200:
        raise PermissionError("the token is not valid")
