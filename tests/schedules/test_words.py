"""What schedules mean, as people write them."""

import subprocess
import sys
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dormouse.base.errors import UsageError
from dormouse.config.schedules import check_schedule, parse_schedule, timing
from dormouse.config.zones import local_time

BERLIN = "Europe/Berlin"


def at(iso):
    return int(datetime.fromisoformat(iso).timestamp())


NOW = at("2026-03-25T14:10:07+01:00")  # a Wednesday; the clocks go forward on Sunday


def meaning(written, now=NOW, **options):
    schedule = parse_schedule(written, BERLIN, now, **options)
    assert parse_schedule(str(schedule)) == schedule
    return str(schedule).removesuffix(f" {BERLIN}").removeprefix("once at ")


def turns(written, start, count):
    schedule, moment, found = parse_schedule(written, BERLIN), at(start), []
    for _ in range(count):
        moment = schedule.next_after(moment)
        found.append(local_time(moment, BERLIN)[4:20])
    return found


PLAIN = {
    "tomorrow at 9": "2026-03-26 09:00",
    '\ufeff "9 A.M. Tomorrow."\r\n': "2026-03-26 09:00",
    "tomorrow evening at 7": "2026-03-26 19:00",
    "tomorrow at 9 in asia/tokyo": "2026-03-26 09:00 Asia/Tokyo",
    "tonight at midnight": "2026-03-26 00:00",
    "at 9": "2026-03-26 09:00",
    "17:30": "2026-03-25 17:30",
    "next wednesday at 6pm": "2026-04-01 18:00",
    "this wednesday at 6pm": "2026-03-25 18:00",
    "in 90 minutes": "2026-03-25 15:40:07",
    "in 1h30m": "2026-03-25 15:40:07",
    "in half an hour": "2026-03-25 14:40:07",
    "in 5 days": "2026-03-30 14:10:07",
    "in 120 hours": "2026-03-30 15:10:07",
    "in 2 days at noon": "2026-03-27 12:00",
    "2027-01-05": "2027-01-05 09:00",
    "2027-01-05T09:00:00Z": "2027-01-05 10:00",
    "2027/1/5 5pm": "2027-01-05 17:00",
    "mon-fri at 9": "mon, tue, wed, thu, fri at 09:00",
    "Saturday to Monday 9:30": "mon, sat, sun at 09:30",
    "every day at noon": "daily at 12:00",
    "every morning": "daily at 09:00",
    "every friday night at 1": "sat at 01:00",
    "every other week": "every 2 weeks",
    "monthly": "monthly on the 1st at 09:00",
    "the 22nd of each month at 8pm": "monthly on the 22nd at 20:00",
    "monthly on the last day": "monthly on the 31st at 09:00",
    "every year on March 3": "yearly on 3 mar at 09:00",
}
BY_LIBRARY = {
    "March 30": "2026-03-30 09:00",
    "the 30th of march at 5pm": "2026-03-30 17:00",
    "march 25 at 6pm": "2026-03-25 18:00",
    "3 mar": "2027-03-03 09:00",
    "Wed, March 3rd, 2027 at 5:30 PM": "2027-03-03 17:30",
    "feb 29": "2028-02-29 09:00",
    "25/12": "2026-12-25 09:00",
    "12/25/2026": "2026-12-25 09:00",
    "25.12.": "2026-12-25 09:00",
    "in an hour": "2026-03-25 15:10:07",
    "in forty-five minutes": "2026-03-25 14:55:07",
    "in 2 months": "2026-05-25 14:10:07",
    "0 9 * * MON-FRI": "cron 0 9 * * mon-fri",
    "*/5 * * * * UTC": "cron */5 * * * * UTC",
    "@daily": "cron 0 0 * * *",
    "every first monday of the month at 10": "cron 0 10 * * 1#1",
}


def test_what_the_words_mean():
    assert {written: meaning(written) for written in PLAIN | BY_LIBRARY} == PLAIN | BY_LIBRARY


@pytest.mark.slow
def test_common_words_and_stored_dates_load_no_library():
    code = (
        "import sys; from dormouse.config.schedules import parse_schedule as parse\n"
        f"for words in {list(PLAIN)!r}: parse(str(parse(words, 'UTC', {NOW})))\n"
        "sys.exit(bool({'dateparser', 'cronsim'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("written", "for_goal", "for_reminder"),
    [
        ("friday at 5", "fri at 05:00", "2026-03-27 17:00"),
        ("friday at 05:00", "fri at 05:00", "2026-03-27 05:00"),
        ("tomorrow at 5", "2026-03-26 17:00", "2026-03-26 17:00"),
        ("2026-04-02 5:30", "2026-04-02 05:30", "2026-04-02 05:30"),
        ("on the 1st", "monthly on the 1st at 09:00", "2026-04-01 09:00"),
        ("fridays at 5pm", "fri at 17:00", "fri at 17:00"),
        ("every friday at 5pm", "fri at 17:00", "fri at 17:00"),
        ("once on friday at 5pm", "2026-03-27 17:00", "2026-03-27 17:00"),
    ],
)
def test_a_bare_day_repeats_except_in_a_reminder(written, for_goal, for_reminder):
    assert (meaning(written), meaning(written, for_reminder=True)) == (for_goal, for_reminder)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("3/4 at 9", "could be 4 Mar or 3 Apr"),
        ("5.10.", "could be 10 May or 5 Oct"),
        ("25/12/27", "four digits"),
        ("march 32", "no such date"),
        ("2027-02-30 09:00", "no such date"),
        ("monday 27 march", "is a Friday"),
        ("today at 9", "09:00 Europe/Berlin has passed: it is now Wed 2026-03-25 14:10"),
        ("2020-01-01", "has passed"),
        ("in 99999 weeks", "between 1971 and 2199"),
        ("61 * * * *", "Bad minute"),
        ("* * * * * *", "five fields"),
        ("tomorrow at 9 Berlin", "time zone is written like"),
        ("daily at 9" + " x" * 100, "at most 200"),
    ],
)
def test_a_refusal_names_its_cause(written, cause):
    with pytest.raises(UsageError, match=cause):
        meaning(written)


@pytest.mark.parametrize(
    "written", ["may", "i may go", "now", "banana 5", "9", "every 3", "jan 5 27", "tomorrow at 25"]
)
def test_nonsense_is_not_guessed_at(written):
    with pytest.raises(UsageError, match="Write a schedule like"):
        meaning(written, for_reminder=True)


def test_words_that_are_read_again_later_are_checked_without_a_time():
    for written in ("tomorrow at 9", "1999-01-01", "monday 27 march"):
        check_schedule(written)
    with pytest.raises(UsageError, match="could be"):
        check_schedule("3/4")
    with pytest.raises(UsageError, match="whenever it is read"):
        parse_schedule("tomorrow at 9")


def test_the_31st_falls_on_the_last_day_of_a_short_month():
    days = [turn[:10] for turn in turns("monthly on the 31st", "2027-12-31T12:00Z", 4)]
    assert days == ["2028-01-31", "2028-02-29", "2028-03-31", "2028-04-30"]


def test_cron_falls_once_when_the_clocks_change():
    assert turns("30 2 * * *", "2026-03-28T12:00Z", 2) == ["2026-03-29 03:00", "2026-03-30 02:30"]
    assert turns("30 2 * * *", "2026-10-24T12:00Z", 2) == ["2026-10-25 02:30", "2026-10-26 02:30"]
    assert turns("30 2 * * *", "2026-10-25T02:15+01:00", 1) == ["2026-10-26 02:30"]


def test_a_time_in_the_repeated_hour_is_stored_exactly():
    assert meaning("in 90 minutes", at("2026-10-25T01:45+02:00")) == "2026-10-25 02:15+01:00"


def test_the_next_time_is_in_the_owners_zone():
    assert timing("daily at 09:00 UTC", NOW, "Asia/Tokyo") == "daily at 09:00 UTC, next Wed 2026-03-25 22:10 Asia/Tokyo"


WORDS = (
    "every on at in the of month monthly day next fri mon-fri march 0 5 31st 9:30 pm 3/4 99999 hours night * utc , ."
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=5), st.booleans())
def test_any_words_are_refused_or_give_a_time_to_come(words, for_reminder):
    try:
        schedule = parse_schedule(" ".join(words), BERLIN, NOW, for_reminder=for_reminder)
    except UsageError:
        return
    assert parse_schedule(str(schedule)) == schedule and schedule.next_after(NOW) > NOW
