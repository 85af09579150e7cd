"""The console's process: its node, and the server of its page."""

from contextlib import ExitStack

import cv2

from surg_perception.console.live.actions import Actions
from surg_perception.console.live.feeds import Feeds
from surg_perception.console.live.node import ConsoleNode
from surg_perception.console.server import create_app, serving
from surg_perception.ros.runtime import run_node


class ServedConsoleNode(ConsoleNode):
    def __init__(self) -> None:
        super().__init__()
        cv2.setNumThreads(0)
        app, feeds = create_app("live.html"), Feeds(self)
        app.add_routes(feeds.routes() + Actions(self).routes())
        app.cleanup_ctx.append(feeds.follow_pictures)
        self._server = ExitStack()
        url = self._server.enter_context(serving(app, self.settings.console_port))
        self.get_logger().info(f"the console is at {url}")
        self.every(1.0, lambda: self.diagnose(None, {"url": url}))

    def close(self) -> None:
        super().close()  # first: a bag must be finished before a launcher loses patience
        self._server.close()


def main() -> None:
    run_node(ServedConsoleNode)


if __name__ == "__main__":
    main()
