"""A window for one login, which it shares with every other program: python3 window.py URL"""

import contextlib
import http.client
import queue
import sys
import threading
import time
import tkinter as tk
import webbrowser
from collections.abc import Callable
from tkinter import ttk
from urllib.parse import quote, urlencode

import broker

COLOURS = {
    "Authorized": "#1a7f37",
    "Waiting for approval": "#9a6700",
    "Login required": "#cf222e",
    "Broker stopped": "#57606a",
}
TROUBLE = (broker.BrokerError, OSError, http.client.HTTPException)


class Window(tk.Tk):
    """Shows only what the daemon last said. A button asks for a change, and an event brings it."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self.url = url
        self.running = False
        self.grant: broker.Json | None = None
        self.login: broker.Json | None = None
        # Tk belongs to one thread, so the others hand it their results.
        self.results: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()

        frame = ttk.Frame(self, padding=16)
        frame.pack(fill="both", expand=True)
        ttk.Label(frame, text=url, wraplength=400).pack(anchor="w")
        self.badge = tk.Label(frame, fg="white", padx=10, pady=4)
        self.badge.pack(anchor="w", pady=10)
        self.time_left = ttk.Label(frame)
        self.time_left.pack(anchor="w")
        self.message = ttk.Label(frame, wraplength=400)
        self.message.pack(anchor="w", pady=(0, 10))
        self.buttons = [
            self.add_button(frame, "Authorize", self.authorize),
            self.add_button(frame, "Cancel", self.cancel),
            self.add_button(frame, "Revoke", self.revoke),
        ]
        self.minsize(440, 0)
        threading.Thread(target=self.follow, daemon=True).start()
        self.draw()

    def add_button(self, frame: ttk.Frame, text: str, action: Callable[[], None]) -> ttk.Button:
        button = ttk.Button(frame, text=text, underline=0, command=lambda: self.start(action))
        button.pack(side="left", padx=(0, 8))
        self.bind(f"<Alt-{text[0].lower()}>", lambda _: button.invoke())
        return button

    def start(self, action: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                action()
            except TROUBLE as error:
                self.say(str(error))

        self.say("")
        threading.Thread(target=attempt, daemon=True).start()

    def authorize(self) -> None:
        step = broker.call("POST", "/v1/logins", {"target": self.url})["step"]
        if step["kind"] == "device":
            self.say(f"Enter the code {step['user_code']}")
        if step["kind"] != "none" and not webbrowser.open(step["url"]):
            self.say(f"Open {step['url']}")

    def cancel(self) -> None:
        if login := self.login:
            broker.call("DELETE", f"/v1/logins/{quote(login['id'])}")

    def revoke(self) -> None:
        if grant := self.grant:
            broker.call("DELETE", f"/v1/grants/{quote(grant['name'])}")

    def follow(self) -> None:
        """Reads the status at each event. Each daemon's stream opens with one."""
        while True:
            with contextlib.suppress(*TROUBLE):
                for event in broker.events():
                    login = self.login
                    if event["kind"] == "login_ended" and login and event["id"] == login["id"]:
                        self.say(event["error"]["message"] if event["error"] else "")
                    self.read_status()
            self.results.put(lambda: self.update_state(False, None, None))
            time.sleep(1)

    def read_status(self) -> None:
        try:
            status = broker.call("GET", "/v1/status?" + urlencode({"target": self.url}))
        except broker.BrokerError as error:
            status = {"grants": [], "logins": []}
            if error.code != "not_found":
                self.say(str(error))
        grant, login = (
            next((item for item in status[kind] if item["account"] == "default"), None)
            for kind in ("grants", "logins")
        )
        self.results.put(lambda: self.update_state(True, grant, login))

    def update_state(
        self, running: bool, grant: broker.Json | None, login: broker.Json | None
    ) -> None:
        self.running, self.grant, self.login = running, grant, login

    def say(self, text: str) -> None:
        self.results.put(lambda: self.message.configure(text=text))

    def draw(self) -> None:
        while not self.results.empty():
            self.results.get()()
        authorized = self.grant is not None and self.grant["state"] == "authorized"
        state, detail = "Login required" if self.running else "Broker stopped", ""
        if self.login:
            state, detail = "Waiting for approval", f"{left(self.login['expires_at'])} left"
        elif self.grant and authorized:
            end = self.grant["expires_at"] or 0
            state = "Authorized"
            detail = f"The token has {left(end)} left" if end > time.time() else ""
        self.title(f"{state} - oauth-broker")
        self.badge.configure(text=state, bg=COLOURS[state])
        self.time_left.configure(text=detail)
        enabled = (not self.login, bool(self.login), authorized)
        for button, is_enabled in zip(self.buttons, enabled, strict=True):
            button.configure(state="normal" if is_enabled else "disabled")
        self.after(100, self.draw)


def left(end: int) -> str:
    minutes, seconds = divmod(max(0, round(end - time.time())), 60)
    return f"{minutes}:{seconds:02}"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Window(sys.argv[1]).mainloop()
