"""Files to and from Slack."""

import aiohttp
from yarl import URL

from towline.bot.client import FAILURES, code_of, proxy_for
from towline.bot.context import Bot
from towline.bot.slack_errors import PASSING, advice
from towline.core.base.errors import Forbidden, NotFound, TooLarge, Unavailable
from towline.core.conversation.threads.files import MAX_FETCHED_BYTES

FILE_HOSTS = ("files.slack.com", "files-origin.slack.com", "files.slack-gov.com")
MAX_REDIRECTS = 3
TRANSFER = aiohttp.ClientTimeout(total=60)


async def hand_over(bot: Bot, name: str, content: bytes) -> str:
    """Give Slack a file's bytes, and return its id. Nobody sees it until the upload is completed."""
    place = await bot.client.files_getUploadURLExternal(filename=name, length=len(content))
    url = place["upload_url"]
    async with bot.http.post(url, data=content, proxy=proxy_for(url), timeout=TRANSFER) as response:
        response.raise_for_status()
    return str(place["file_id"])


async def download(bot: Bot, slack_id: str) -> bytes:
    """The address comes from Slack's own record of the file, and never from a message."""
    try:
        file = (await bot.client.files_info(file=slack_id))["file"]
        if file.get("size", 0) > MAX_FETCHED_BYTES:
            raise _too_large()
        return await _fetch(bot, URL(file.get("url_private_download") or file.get("url_private") or ""))
    except FAILURES as error:
        code = code_of(error)
        if code in PASSING:
            raise Unavailable("Slack did not send the file. Try again shortly.") from None
        if code == "missing_scope":
            raise Forbidden(f"{advice(code)} Reading files needs files:read.", code=code) from None
        raise NotFound(f"Slack does not give out that file ({code}).", code="file_not_found") from None


def is_file_host(url: URL, api_url: str) -> bool:
    """The request carries the bot's token. A stand-in for Slack serves files where it serves the API."""
    api = URL(api_url)
    at_the_api = (url.scheme, url.host, url.port) == (api.scheme, api.host, api.port)
    return at_the_api or (url.scheme == "https" and url.host in FILE_HOSTS and url.port == 443)


async def _fetch(bot: Bot, url: URL) -> bytes:
    headers = {"Authorization": f"Bearer {bot.client.token}"}
    for _ in range(MAX_REDIRECTS):
        if not is_file_host(url, bot.client.base_url):
            break
        async with bot.http.get(
            url, headers=headers, allow_redirects=False, proxy=proxy_for(str(url)), timeout=TRANSFER
        ) as response:
            if "Location" in response.headers:
                url = url.join(URL(response.headers["Location"]))
                continue
            if response.status in (401, 403, 404):
                raise NotFound("Slack does not give out that file.", code="file_not_found")
            response.raise_for_status()
            content = bytearray()
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > MAX_FETCHED_BYTES:
                    raise _too_large()
            return bytes(content)
    raise Forbidden(
        "That file is kept outside Slack, and Towline fetches only from Slack.", code="external_file"
    )


def _too_large() -> TooLarge:
    return TooLarge(f"The file is over the limit of {MAX_FETCHED_BYTES:,} bytes. Ask for a part of it.")
