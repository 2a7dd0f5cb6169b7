"""The button that shows a member a notice which was kept from a shared channel."""

from towline.bot import render
from towline.bot.ui.interaction import Interaction, Reply
from towline.bot.ui.routes import Routes
from towline.core.base.errors import NotFound
from towline.core.conversation.threads.messages import find_message

routes = Routes()


@routes.click("notice.show")
async def show(interaction: Interaction, message_id: int) -> Reply:
    message = await interaction.bot.store.read(lambda tx: find_message(tx, message_id))
    if message is None or message.channel != interaction.caller.slack_channel:
        raise NotFound("That notice is no longer kept.")
    return Reply([block for post in render.contents(message) for block in post["blocks"]])
