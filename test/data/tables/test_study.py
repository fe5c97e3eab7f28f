"""A study's table gives its visits in order, or an error whose advice works."""

import logging
import re
from datetime import datetime
from pathlib import Path

import pytest
from table_helpers import get_files, read_table

from voiceqa.data.tables.records import RatingKey
from voiceqa.errors import VoiceqaError


@pytest.fixture(autouse=True)
def audio_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("x", "y", "z", "w", "q_pre", "q_post"):
        Path(f"{name}.wav").touch()


@pytest.mark.parametrize(
    "table",
    [
        "patient,Date (dd/mm/yyyy),file / A,02/03/2026,z / A,12/01/2026,x;y",
        "patient,Date recorded,file / A,2026-03-02,z / A,2026-01-12,x / A,2026-01-12,y",
        "patient,when,OP-Datum,file / A,2026-03-02,2026-02-01,z / A,2026-01-12,2026-02-01,x|y",
        "patient,visit,file / A,02 Mar 2026,z / A,12 Jan 2026,x + y",
        "patient,visit,date,file / A,b,2026-01-12 15:00,z / A,c,2026-01-12 09:00,x;y",
        "patient,visit,date,time,file / A,on,2026-01-12,3 pm,z / A,off,2026-01-12,9:00,x;y",
        "patient,visit,date,file / A,pre,25/12/20,x;y / A,post,26/01/15,z",
        "patient,visit,date,file / A,post,04.02.2026,z / A,pre,03.12.2026,x;y",
        "id,visit,date,file / A,1,2026-01-12 9:00,x / A,2,2026-02-01,z / A,1,2026-01-12 9:05,y",
        "patient,Recorded,file / A,46083,z / A,46034,x;y",
        "patient,year,month,file / A,2026,1,z / A,2025,12,x;y",
        "patient,days since surgery,file / A,30,z / A,-2,x;y",
        "patient,before,after / A,x;y,z",
        "patient,visit,file / A,6m,z / A,2w,x;y",
        "patient,visit,date,file / A,Visit 1,2026-03-01,z / A,Visit 2,2026-02-01,x;y",
        "patient,week,file / A,12,z / A,2,x;y",
        "patient,visit,file / A,second,z / A,first,x;y / Total,2,",
        "patient,visit,file / A,end,z / A,start,x;y / Recorded in the same quiet room",
        "Study /  / Patient ID;Session;Audio / A;week 10;Z / A;week 2;x + y",
        "id\tdate\tfile_post\tfile_pre / A\t2026-01-01\tz.wav\tx.wav; y.wav",
        "id,visit,date,file / A,6 weeks post,n/a,x|y / A,3 months post,,z",
        "patient,file_t2,file_t1 / A,z,x|y",
        "patient,file_3months,file_pre_a,file_pre_speech / A,z,x,y",
        "patient,file_followup2,file_followup1 / A,z,x|y",
        "patient,file1,date1,file2,date2 / A,x;y,2026-01-12,z,2026-03-02",
        ",post,,pre, / patient,date,file,date,file / A,2026-03-02,z,2026-01-12,x;y",
        "patient,visit,file1,file2 / A,post,z, / A,pre,x,y",
        "id,surgery date,time,date,file / A,1/1/26,9:00,13/5/26,z"
        " / A,1/1/26,9:00,2/3/26,x / A,1/1/26,9:05,2/3/26,y",
        "patient name,mrn,phase,visit,file / Ito,A,k,post,z / Ito,A,k,pre,x|y",
        "id,condition,date,file / A,post,1/1/26,z / A,pre,1/1/26,x|y",
        "id,stimulus,date,file / A,/a/,1/1/26,x / A,reading,1/1/26,y / A,,2/2/26,z",
        "id,visit,file / A,Day 7,z / A,Day -14,x|y",
        "id,visit,file / A,1.5 years,z / A,6 months,x|y",
        "id,visit,file / A,post-op,x|y / A,pre-discharge,z",
        'notes;id;visit;file / "a, b / c";A;post;z / "good" day;A;pre;x|y',
        "patient,date,file vowel,file speech / A,13/5/26,z, / A,2/3/26,x,y",
        "Proband,Zeitpunkt,Aufnahme / A,nachher,z / A,vorher,x;y",
        "id,recorded,file / A,2026-03-01 9:00,z / A,2026-01-01 9:00,x / A,2026-01-01 9:02,y",
        "id,date,time,file / A,1/1/26,16:30,z / A,1/1/26,8:05,x / A,1/1/26,8:10,y",
        "id,date,duration,file / A,2/2/26,0:09,z / A,1/1/26,0:05,x / A,1/1/26,1:30,y",
        "id,post_speech,pre_vowel,pre_speech / A,z.wav,x.wav,y.wav",
        "id,3 months,file_pre / A,z.wav,x;y",
        "id,visit,file,uploaded as / A,post,z,3.wav / A,pre,x;y,1.wav",
        "id,visit,mic,file / A,post,head,z / A,pre,head,x / A,pre,room,y / A,post,room,z",
        "id,visit,file / A,24 h post,z / A,30 min post,x;y",
        "id,visit,file / A,1 Jahr,z / A,6 Wochen,x;y",
        "id,visit,file / A,3 Monate postoperativ,z / A,präoperativ,x;y",
        "患者编号,visit,file / A,术后,z / A,术前,x;y",
        "id,year,file / A,2026,z / A,2024,x;y",
        "id,age,days before surgery,file / A,60,1,z / A,60,30,x;y",
        "id,Date uploaded,file / A,2026-06-03,x;y / A,2026-06-01,z",
        "patient,visit,arm,file / A,2,sham,z / A,1,active,x;y",
    ],
)
def test_each_layout_gives_the_visits_in_order(table):
    assert get_files(read_table(table)) == {"A": ["x+y", "z"]}


def test_file_names_order_the_rows_of_unnamed_visits():
    assert get_files(read_table("id,file / A,q_post / A,q_pre")) == {"A": ["q_pre", "q_post"]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("patient,visit,file / 007,1,x / 7,2,y", "may or may not be 007"),
        ("patient,file1,file2 / A,x,y", "one visit or several"),
        ("patient,file,file_post / A,x,y", "one visit or several"),
        ("id,date,file_pre,file_post / A,1/1/26,x, / A,2/2/26,y,", "another date above"),
        ('id,file,notes / A,x,"hoarse / A,y,ok', 'row 2: a " is opened'),
        ("id,dbs,date,file / A,2 V,1/1/26,x / A,3 V,1/1/26,y", "another dbs above"),
        ("id,dbs,visit,file / A,on,1,x / A,off,1,y", "another dbs above"),
        ("id,Date de consultation,file / A,3 mars 2025,x / A,12 février 2025,y", "every date as"),
        ("id,cuando,file / A,02-abr-2025,x / A,15-ene-2025,y", "write every date as"),
        ("id,when,tested,Aufnahme / A,1/1/26,2/2/26,x / A,3/3/26,1/1/26,y", "--column 'date="),
        ("id,visit,file / A,screening,x / A,week 12,y / A,week 4,z", "sort the rows"),
        ("patient,name,file / 1,Ann Lee,x / 1,Bob Roe,y", "the name 'ann lee'"),
        ("id,date,file / A,2026-03-01,x / A,2026-01-01,y / A,,z", "no date"),
        ("id,date,file / A,3. März 2026,x / A,1. Jänner 2026,y", "write every date as"),
        ("id,date,file / A,13/4/2026,x / A,4/14/2026,y", "write every date as"),
        ("id,visit,file / A,on,x / A,off,y / B,off,z / B,on,w", "in the opposite order"),
        ("id,visit,file / A,pre,x / A,post,./x.wav", "row 3: x.wav is listed for two visits"),
        ("id,visit,file / A,pre,. / B,pre,x", "listed for two visits"),
        ("id,visit,file / #REF!,pre,x / #REF!,post,y", "row 2: id is '#REF!'"),
        ("id,visit,file / A,2 Mar,x / A,12 Jan,y", "write every date as"),
        ("id,time,file / A,15:00,x / A,9:00,y", "write every date as"),
        ("id,type,file / 1,ALS,x / 1,control,y", "the type 'als' in study.csv, row 2"),
        ("visit,file / 1,x", "the columns patient, visit and file"),
    ],
)
def test_ambiguous_table_is_rejected_with_the_cause(table, message):
    with pytest.raises(VoiceqaError, match=message):
        read_table(table)


CONTRADICTION = "id,visit,date,file / A,pre,2026-05-01,x / A,post,2026-03-01,y"
TWO_SITES = "site,id,visit,file / N,1,pre,x / N,1,post,y / S,1,pre,z / S,1,post,w"
EXPECTED_SITES = {"1 n": ["x", "y"], "1 s": ["z", "w"]}
TWO_HEADINGS = "id,visit,file / Arm B,, / 1,pre,x / Arm C,, / 1,pre,y"


@pytest.mark.parametrize(
    ("table", "option", "expected"),
    [
        ("id,date,file / A,03/04/2026,x / A,04/03/2026,y", "--date_format dmy", {"A": ["y", "x"]}),
        ("id,date,file / A,03.04.2026,x / A,04.03.2026,y", "--date_format mdy", {"A": ["x", "y"]}),
        (CONTRADICTION, "--column date=", {"A": ["x", "y"]}),
        (CONTRADICTION, "--column visit=", {"A": ["y", "x"]}),
        (TWO_SITES, "--shared_ids split", EXPECTED_SITES),
        ("id,sex,file / 1,F,x / 1,male,y", "--shared_ids split", {"1 F": ["x"], "1 M": ["y"]}),
        ("id,group,visit,file / 1,a,1,x / 1,b,2,y", "--shared_ids merge", {"1": ["x", "y"]}),
        ("subject,speaker,file / A,k,x / A,l,y", "--column 'patient=subject'", {"A": ["x", "y"]}),
        (TWO_SITES.replace("site", "town"), "--shared_ids split", EXPECTED_SITES),
        (TWO_HEADINGS, "--shared_ids split", {"1 arm b": ["x"], "1 arm c": ["y"]}),
        ("id,name,visit,file / 1,A,1,x / 2,A,2,y", "--column 'patient=name'", {"A": ["x", "y"]}),
        ("id,date,file / A,2026-10-01,x / A,25/03/2026,y", "--date_format dmy", {"A": ["y", "x"]}),
        ("id,task,file / A,song,x", "--column task=", {"A": ["x"]}),
    ],
)
def test_the_advised_option_resolves_the_error(table, option, expected):
    with pytest.raises(VoiceqaError, match=re.escape(option)):
        read_table(table)
    assert get_files(read_table(table, option)) == expected


def test_an_id_that_gives_two_visits_one_file_rejects_only_those():
    Path("k7_1.wav").touch()
    study = read_table("id,visit,file / A,1,k7 / A,2,k7 / B,1,x")
    assert [bool(visit.rejection) for visit in study.visits] == [True, True, False]


def test_a_file_in_a_listed_directory_is_rated_once():
    Path("visit").mkdir()
    Path("visit/a.wav").touch()
    assert get_files(read_table("id,file / A,visit;visit/a.wav")) == {"A": ["visit"]}


def test_visits_have_their_dates_columns_and_ratings(caplog):
    caplog.set_level(logging.INFO, "voiceqa")
    study = read_table(
        "id,visit,date,file,rater,G,Arm / A,post,13.02.2026,y,Ito,1,LSVT"
        " / A,pre,12.01.2026,x,Ito,3,LSVT / A,pre,12.01.2026,x,Ben,2,LSVT"
    )
    post, pre = study.visits
    assert (pre.order, pre.date, post.order) == (0, datetime(2026, 1, 12), 1)
    assert pre.cells["Arm"] == "LSVT"
    assert pre.ratings == {RatingKey("grade", "ito", ""): 3, RatingKey("grade", "ben", ""): 2}
    for line in ("g: the scale grade", "2026-02-13 (--date_format dmy)", "by date: pre, post"):
        assert line in caplog.text
