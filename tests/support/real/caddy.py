"""Caddy on deploy/Caddyfile, with a certificate from an authority of its own that nothing else trusts."""

import socket
import ssl

from tests.support.real.server import Server
from tests.support.real.tools import TOOLS, bare_environment, tool

CADDYFILE = TOOLS.parent / "deploy/Caddyfile"
NOTHING_OUTBOUND = """{
    admin off
    auto_https disable_redirects
    default_bind 127.0.0.1
    local_certs
    ocsp_stapling off
    skip_install_trust
    servers {
        protocols h1 h2
    }
}
"""


class Caddy(Server):
    """`url` is the public URL. Lightning addresses on loopback mean plain HTTP, for which pass `tls=False`."""

    def __init__(self, folder, upstream_port, *, tls=True):
        super().__init__(folder)
        self.tls = tls
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.root_certificate = folder / "caddy/pki/authorities/local/root.crt"
        (folder / "Caddyfile").write_text(f'{NOTHING_OUTBOUND}import "{CADDYFILE}"\n')
        self.command = [tool("caddy/bin/caddy"), "run", "--config", "Caddyfile"]
        self.environment = bare_environment(
            folder,
            XDG_DATA_HOME=str(folder),
            DORMOUSE_DOMAIN=self.url.removeprefix("https://"),
            DORMOUSE_UPSTREAM=f"127.0.0.1:{upstream_port}",
        )

    def is_ready(self):
        """The port opens before the certificate is made."""
        if not self.tls:
            return super().is_ready()
        try:
            context = ssl.create_default_context(cafile=self.root_certificate)
            with socket.create_connection(("127.0.0.1", self.port), timeout=5) as probe:
                context.wrap_socket(probe, server_hostname="127.0.0.1").close()
        except OSError:
            return False
        return True
