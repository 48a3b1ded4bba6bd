"""WeChat."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Wechat(Section):
    """`jace wechat`."""

    allow: tuple[str, ...] = Field(
        default=(),
        description="The only allow rules that count over WeChat. With none, it is read-only.",
        examples=[["edit_file(docs/**)", "execute_command(pytest *)"]],
    )
    gateway: str = Field(default="https://ilinkai.weixin.qq.com", description="The iLink gateway.")
    hosts: tuple[str, ...] = Field(
        default=("*.weixin.qq.com",), description="Other hosts to which the gateway may send Jace, with its token."
    )
    replies: int = Field(default=10, ge=1, description="The replies that the gateway takes for each message of yours.")
    reply_characters: int = Field(default=4_000, ge=100, description="The most of one reply.")
    poll_seconds: float = Field(default=35, gt=0, description="How long a poll waits, unless the gateway says.")
    pause_seconds: float = Field(default=1, gt=0, description="The pause after a poll that brought nothing.")
    send_seconds: float = Field(default=15, gt=0, description="How long any other request may take.")
    typing_seconds: float = Field(default=5, ge=0, description="How often 'typing' is shown again; 0 for never.")
    backoff_seconds: float = Field(default=2, gt=0, description="The wait after a failure. It doubles with each.")
    max_backoff_seconds: float = Field(default=30, gt=0, description="The longest such wait.")
    login_seconds: float = Field(default=480, gt=0, description="How long setup waits for a scan.")
    login_codes: int = Field(default=3, ge=1, description="The QR codes that setup shows before it gives up.")
