# docker compose -f deploy/compose.yaml up -d --build
# See docs/deployment.md.
name: dormouse

services:
  dormouse:
    build: ..
    entrypoint: [dormouse-run-or-wait]
    env_file:
      - path: dormouse.env
        required: false
    volumes:
      - home:/data
    restart: unless-stopped
    # The daemon takes up to 20 seconds to finish and save.
    stop_grace_period: 30s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      core: 0 # a core dump would hold the keys
    logging:
      driver: local # rotates, so the log cannot fill the disk

volumes:
  home:
