"""How large a skill and a run may be."""

MAX_FILE_BYTES = 1_000_000  # a skill of 200 blocks takes about 40,000
MAX_BLOCKS = 1000
MAX_LINKS = 4000
MAX_SKILLS = 200  # for one agent
MAX_LIBRARY_BYTES = 4_000_000  # all of an agent's skills; they travel in its snapshot
MAX_NAME_CHARS = 48  # a model's tool may have 64, prefix included
MAX_DESCRIPTION_CHARS = 500
MAX_SETTING_CHARS = 16_000
MAX_SETTINGS = 100  # of one block
MAX_POSITION = 10_000_000
MAX_PRICE_SATS = 10_000_000

MAX_DEPTH = 8  # skills within skills
MAX_BLOCKS_RUN = 5000  # in one run, inner skills included
MAX_MODEL_CALLS = 60  # in one run
MAX_AT_ONCE = 8  # calls to the model or the web, side by side
MAX_RUN_SECONDS = 600
MAX_VALUE_CHARS = 64_000  # on one link
MAX_RUN_CHARS = 4_000_000  # on all links together

MAX_DIGITS = 1000  # numbers stay between 1e-999 and 1e1000, and are exact if they fit in this
MAX_EXPONENT = 10**15  # a power takes time by its exponent's length
ROUNDED_DIGITS = 28  # for a result that does not, such as 1 / 3
