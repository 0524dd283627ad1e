"""Asking an RFC 3161 authority to stamp a signed head. It is sent only a hash."""

import base64
import hashlib
from http.client import HTTPException
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from rfc3161_client import (
    HashAlgorithm,
    PKIStatus,
    TimestampRequestBuilder,
    decode_timestamp_response,
)

from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.wire.errors import TasktrailError, shorten

TIMEOUT_S = 15
_RESPONSE_BYTES = 64 * 1024


class Authority:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or parts.username is not None:
            message = "--stamp-url is http://HOST/PATH or https://HOST/PATH, with no login in it"
            raise TasktrailError("invalid", message, "stamp_url")
        self._url = url
        self._host = parts.netloc

    def stamp(self, head: SignedHead) -> SignedHead:
        """This blocks. Whether the authority is to be trusted is for `audit verify` to check."""
        text = head.stamped_text()
        query = TimestampRequestBuilder(text, HashAlgorithm.SHA256).build()
        answer = self._post(query.as_bytes())
        try:
            response = decode_timestamp_response(answer)
            if response.status != PKIStatus.GRANTED:
                raise self._failure(f"it refused, with status {response.status}")
            info = response.tst_info
            stamped = (info.message_imprint.message, info.nonce)
        except ValueError:
            raise self._failure("its answer is not an RFC 3161 response") from None
        if stamped != (hashlib.sha256(text).digest(), query.nonce):
            raise self._failure("it answered another request")
        return head.model_copy(update={"stamp": base64.b64encode(answer).decode()})

    def _post(self, query: bytes) -> bytes:
        request = Request(self._url, query, {"Content-Type": "application/timestamp-query"})
        try:
            with urlopen(request, timeout=TIMEOUT_S) as response:
                return bytes(response.read(_RESPONSE_BYTES))
        except (OSError, HTTPException, ValueError) as error:
            raise self._failure(shorten(str(error), 200)) from None

    def _failure(self, problem: str) -> TasktrailError:
        message = f"the authority at {self._host} gave no stamp: {problem}"
        return TasktrailError("unavailable", message)
