"""moto's S3 on loopback, with a log of its requests and faults to order."""

import json
import logging
import threading
import uuid
from typing import NamedTuple
from urllib.parse import parse_qs

import botocore.session
from moto.server import create_backend_app
from werkzeug.serving import make_server

from stormlens.readers.abi_names import NAME

KEY_ID, SECRET = "dummy-key-id", "dummy/secret+key"
CODES = {403: "InvalidAccessKeyId", 500: "InternalError", 503: "SlowDown"}


class Request(NamedTuple):
    method: str
    path: str
    prefix: str | None
    signed: bool


class Server:
    def __init__(self):
        self.requests = []
        self.fault = lambda request: None
        """Gives a status, "short" for half a body, "lost" for a 500 after the deed, or None."""
        self._moto, self._one_at_a_time = create_backend_app("s3"), threading.Lock()
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._http = make_server("127.0.0.1", 0, self._answer, threaded=True)
        threading.Thread(target=self._http.serve_forever, daemon=True).start()
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._http.port}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }
        self.client = botocore.session.Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=SECRET,
        )

    def close(self):
        self._http.shutdown()

    def _answer(self, environ, start_response):
        query = parse_qs(environ["QUERY_STRING"], keep_blank_values=True)
        prefix = query.get("prefix", [None])[0]
        signed = "HTTP_AUTHORIZATION" in environ
        request = Request(environ["REQUEST_METHOD"], environ["PATH_INFO"], prefix, signed)
        self.requests.append(request)
        fault, started = self.fault(request), []
        if fault not in CODES:
            with self._one_at_a_time:  # moto checks a condition and writes in two steps
                body = b"".join(self._moto(environ, lambda *head: started.extend(head)))
            if fault != "lost":
                start_response(*started)
                return [body[: len(body) // 2] if fault == "short" else body]
        status = fault if fault in CODES else 500
        start_response(f"{status} Fault", [("Content-Type", "application/xml")])
        message = f"<Message>{environ.get('HTTP_AUTHORIZATION')}</Message>"
        return [f"<Error><Code>{CODES[status]}</Code>{message}</Error>".encode()]

    def private_bucket(self):
        name = f"lab-{uuid.uuid4().hex[:8]}"
        self.client.create_bucket(Bucket=name)
        return f"s3://{name}"

    def keys(self, bucket):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return [entry["Key"] for page in pages for entry in page.get("Contents", ())]

    def empty_noaa_buckets(self):
        for name in ("noaa-goes16", "noaa-goes19", "noaa-mrms-pds"):
            self.client.create_bucket(Bucket=name, ACL="public-read")
            anyone = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": "*"}
            self.client.put_bucket_policy(Bucket=name, Policy=json.dumps({"Statement": [anyone]}))
            for key in self.keys(name):
                self.client.delete_object(Bucket=name, Key=key)

    def publish(self, *paths):
        """Put files where NOAA would."""
        for path in paths:
            if parts := NAME.search(path.name):
                start, product = parts["start"], parts["product"].rstrip("12")
                bucket = f"noaa-goes{parts['satellite'][1:]}"
                folder = f"{product}/{start[:4]}/{start[4:7]}/{start[7:9]}"
            else:
                bucket, day = "noaa-mrms-pds", path.name.split("_")[3][:8]
                folder = f"CONUS/PrecipFlag_00.00/{day}"
            key = f"{folder}/{path.name}"
            self.client.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())
