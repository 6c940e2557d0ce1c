use brink_sim::data::{Clock, Positions, Tasks};

use super::*;

const TASKS: &str = "time_s,user,size_mb,work_gcycles\n0.5,a2,1.5,2.25\n1234.5,a10,0.25,1\n";
const POSITIONS: &str = "kind,id,x_m,y_m\nuser,1,-3.5,1200.25\nap,,8,9\nserver,,0,0\nuser,2,4,4\n";

fn read(sort: DataKind, text: impl AsRef<[u8]>) -> Result<Dataset, String> {
    parse(sort, "f.csv", text.as_ref())
}

fn tasks(text: &str) -> Tasks {
    let Content::Tasks(tasks) = read(DataKind::Tasks, text).unwrap().content else {
        unreachable!()
    };
    tasks
}

fn positions(text: &str) -> Positions {
    let content = read(DataKind::Positions, text).unwrap().content;
    let Content::Positions(positions) = content else { unreachable!() };
    positions
}

#[test]
fn a_clean_file_gives_its_values() {
    let Tasks { clock, user_ids, arrivals, .. } = tasks(TASKS);
    assert_eq!((clock, user_ids), (Clock::Microseconds, vec!["a2".into(), "a10".into()]));
    let rows = arrivals.iter().map(|task| (task.time, task.user, task.size_mb, task.work_gcycles));
    assert!(rows.eq([(500_000, 0, 1.5, 2.25), (1_234_500_000, 1, 0.25, 1.0)]));
    let expected = Positions {
        users: vec![[-3.5, 1200.25], [4.0, 4.0]],
        user_ids: vec!["1".into(), "2".into()],
        access_points: vec![[8.0, 9.0]],
        servers: vec![[0.0, 0.0]],
    };
    assert_eq!(positions(POSITIONS), expected);
}

#[test]
fn files_as_spreadsheets_save_them_have_the_clean_ones_name() {
    for (sort, clean) in [(DataKind::Tasks, TASKS), (DataKind::Positions, POSITIONS)] {
        let european = clean.replace(',', ";").replace('.', ",");
        let tabbed = format!("\u{feff}{}", clean.replace(',', "\t").replace('\n', "\r\n"));
        let texts = [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.replace('\n', "\r").to_uppercase(),
            format!("Site survey, March\n,,,\n\n{}", clean.replace('\n', ",\n,,,\n\n")),
            format!("sep=;\n{}", european.replace("1234", "1.234").replace("1200", "1\u{a0}200")),
            european.replace('-', "−"),
            clean.replace(',', " , ").replace("1234.5", "1.2345e3"),
            clean.replace("1234.5", "\"1,234.5\"").replace("user,1", "Users,001"),
            clean.lines().map(|line| format!("\"a, b\nc\",{line}\n")).collect(),
        ];
        let utf16 = [u16::to_le_bytes, u16::to_be_bytes]
            .map(|bytes| Vec::from_iter(tabbed.encode_utf16().flat_map(bytes)));
        let latin = [b"Z\xfcrich\n", clean.as_bytes()].concat();
        let name = read(sort, clean).unwrap().name;
        for bytes in texts.map(String::into_bytes).into_iter().chain(utf16).chain([latin]) {
            let text = String::from_utf8_lossy(&bytes);
            assert_eq!(read(sort, &bytes).map(|data| data.name).as_ref(), Ok(&name), "{text}");
        }
        assert_ne!(read(sort, clean.replace(".25", ".26")).unwrap().name, name);
    }
}

#[test]
fn units_synonyms_and_the_order_of_rows_change_nothing() {
    for text in [
        "Device ID,Size (kB),Arrival time [ms],CPU cycles\na10,250,1234500,1e9\nA2,1500,500,2.25e9",
        "t,ue,bytes,gcycles/MB\n0.5,a2,1500000,1.5\n1234.5,a10,250000,4",
        "timestamp,user,size_bits,cycles_per_bit\n1970-01-01 00:00:00.5,a2,12e6,187.5\n\
         1970-01-01T01:20:34.500+01:00,a10,2e6,500",
    ] {
        assert_eq!(tasks(text), tasks(TASKS), "{text}");
    }
}

#[test]
fn degrees_become_metres_even_across_the_date_line() {
    // On WGS 84 at 60°, a degree of latitude is 111,412 m and one of longitude 55,800 m.
    let users = positions("LAT;Lng\n60;179,995\n60,01;179,995\n60;-179,995").users;
    let expected = [[0.0, 0.0], [0.0, 1114.12], [558.0, 0.04]];
    for (found, expected) in users.iter().flatten().zip(expected.iter().flatten()) {
        assert!((found - expected).abs() < 0.02, "{users:?}");
    }
    // No latitude has thousands.
    assert_eq!(positions("lat\tlon\n48.137\t11.575\n48.138\t11.575").users[1][1].round(), 111.0);
}

#[test]
fn a_mistake_is_named_by_row_and_column() {
    let tasks =
        |rows: &str| (DataKind::Tasks, format!("Title\r\n\r\nslot,user,Size MB\r\n\r\n{rows}"));
    let positions = |text: &str| (DataKind::Positions, text.to_string());
    for ((sort, text), message) in [
        (tasks("0,a,1\r\n\r\n1,a,big"), "row 7, column 3 (`Size MB`): \"big\" is not a number"),
        (tasks("0,a"), "row 5, column 3 (`Size MB`): an empty cell is not a number"),
        (tasks("0,a,NaN"), "row 5, column 3 (`Size MB`): \"NaN\" is not a number"),
        (
            tasks("0,a,0"),
            "row 5, column 3 (`Size MB`): \"0\" is not between 0.000001 and 100000 MB",
        ),
        (tasks("0.5,a,1"), "row 5, column 1 (`slot`): \"0.5\" is not a whole slot"),
        (tasks("0,=cmd(),1"), "row 5, column 2 (`user`): \"=cmd()\" is no id"),
        (tasks("0,a,1,5"), "row 5 has 4 cells, and the header has 3"),
        (tasks("0,a,\"1,500\""), "row 5, column 3 (`Size MB`): \"1,500\" may mean 1500 or 1.5"),
        (tasks("0,a,1.5\n0,a,\"1,5\""), "row 6, column 3 (`Size MB`): \"1,5\" has another decimal"),
        (tasks("0,a,1\n0,Total,1"), "row 6, column 2 (`user`): \"Total\" marks a row of totals"),
        ((DataKind::Tasks, "time,bytes\n45352.4167,2".into()), "may be a spreadsheet's days"),
        (tasks(""), "has no row below its header"),
        (
            (DataKind::Tasks, "x\ntime;size\n1;2".into()),
            "row 2: the header must have a size with its unit",
        ),
        ((DataKind::Tasks, "time,bytes\n1700000000000,2".into()), "name the column `time_ms`"),
        (
            (DataKind::Tasks, "time,bytes\n01/02/2024 10:00,2".into()),
            "is not a time such as 2024-03-01",
        ),
        (positions("x;y\n1.234;5"), "row 2, column 1 (`x`): \"1.234\" may mean 1.234 or 1234"),
        (positions("type,x,y\ndrone,1,2"), "row 2, column 1 (`type`): \"drone\" is none of user,"),
        (
            positions("id,x,y\n7,1,2\n07,3,4"),
            "row 3, column 1 (`id`): \"07\" is an earlier user's id",
        ),
        (
            positions("lat,lon\n144.9,-37.8"),
            "row 2, column 1 (`lat`): \"144.9\" is not between -90",
        ),
        (positions("lat,lon\n48,11\n0,0"), "row 3 is over 250 km from the first"),
        (positions("X,Y\n11.57,48.13\n11.58,48.14"), "spans less than a metre"),
        (positions("x,y,X\n1,2,3"), "row 1: the header has `x` twice"),
        (positions("PK\x03\x04"), "is a workbook or an archive: save it as CSV"),
        (positions(" \n"), "is empty"),
    ] {
        let error = read(sort, &text).unwrap_err();
        assert!(error.contains(message), "{text:?}: {error}");
    }
    let many = format!("x,y\n{}", "1,2\n".repeat(200_001));
    assert_eq!(
        read(DataKind::Positions, many).unwrap_err(),
        "row 200002 is past the limit of 200000 positions"
    );
}

#[test]
fn a_stored_copy_comes_back_whole_or_not_at_all() {
    let dataset = read(DataKind::Tasks, TASKS).unwrap();
    let csv = to_csv(&dataset.content);
    assert!(restore(&dataset.name, &csv[..csv.len() - 1]).unwrap_err().contains("damaged"));
    assert_eq!(restore(&dataset.name, &csv).unwrap().content, dataset.content);
}
