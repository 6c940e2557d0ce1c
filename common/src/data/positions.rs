//! The file of positions: a row for each user, access point or server.

use std::collections::HashSet;

use brink_sim::data::Positions;

use super::cells::{id, word};
use super::globe::{FARTHEST_M, Plane};
use super::sheet::{Column, Header, Lack, Row, Sheet};

const MOST_POSITIONS: usize = 200_000;
const METRES: ([f64; 2], &str) = ([-1e8, 1e8], "m");

const KIND: &[&str] = &["kind", "type", "role", "node_type", "node_kind", "entity", "category"];
const ID: &[&str] = &[
    "user_id",
    "device_id",
    "ue_id",
    "id",
    "node_id",
    "user",
    "device",
    "ue",
    "name",
    "label",
    "node",
];
const X: &[&str] =
    &["x_m", "x", "x_metres", "x_meters", "pos_x", "x_pos", "easting", "easting_m", "east_m"];
const Y: &[&str] =
    &["y_m", "y", "y_metres", "y_meters", "pos_y", "y_pos", "northing", "northing_m", "north_m"];
const LATITUDE: &[&str] = &["latitude", "lat", "latitude_deg", "lat_deg"];
const LONGITUDE: &[&str] = &["longitude", "lon", "lng", "long", "longitude_deg", "lon_deg"];

/// The words for users, for access points and for servers. A plural is taken too.
const KINDS: [&[&str]; 3] = [
    &["user", "device", "ue", "mobile", "terminal", "client", "user_equipment"],
    &["access_point", "ap", "base_station", "bs", "gnb", "enb", "site", "rsu"],
    &["server", "cpu", "edge", "edge_server", "edge_cpu", "mec", "mec_server", "cloudlet"],
];

struct Columns {
    kind: Option<Column>,
    id: Option<Column>,
    /// x and y, or latitude and longitude.
    place: [Column; 2],
    is_in_degrees: bool,
}

fn columns(header: &Header) -> Result<Columns, Lack> {
    let [kind, id, x, y, latitude, longitude] =
        [KIND, ID, X, Y, LATITUDE, LONGITUDE].map(|names| header.column(names.iter().copied()));
    let (kind, id, places) = (kind?, id?, [x?, y?, latitude?, longitude?]);
    match places {
        // Beside latitude and longitude, a bare `x` and `y` are often the same degrees again.
        [.., Some(latitude), Some(longitude)] => {
            Ok(Columns { kind, id, place: [latitude, longitude], is_in_degrees: true })
        }
        [Some(x), Some(y), ..] => Ok(Columns { kind, id, place: [x, y], is_in_degrees: false }),
        _ => Err(Lack {
            found: places.iter().chain([&kind, &id]).flatten().count(),
            reason: "must have `x_m` and `y_m`, or `latitude` and `longitude`".to_string(),
        }),
    }
}

/// An index into [`KINDS`].
fn kind(row: &Row<'_>, column: Column) -> Result<usize, String> {
    let given = word(row.text(column));
    let is_given =
        |name: &&str| given.strip_prefix(&word(name)).is_some_and(|s| ["", "s"].contains(&s));
    (KINDS.iter().position(|names| names.iter().any(is_given)))
        .ok_or_else(|| row.blame(column, "is none of user, access_point and server"))
}

pub fn read(text: &str) -> Result<Positions, String> {
    let (mut sheet, columns) = Sheet::open(text, columns)?;
    let [first, second] = columns.place;
    sheet.settle_mark(&columns.place, if columns.is_in_degrees { 360.0 } else { METRES.0[1] });
    let (mut lists, mut plane) = ([const { Vec::new() }; 3], None);
    let (mut user_ids, mut seen) = (Vec::new(), HashSet::new());
    sheet.each_row(|row| {
        if lists.iter().map(Vec::len).sum::<usize>() == MOST_POSITIONS {
            return Err(row.blame_row(format!("is past the limit of {MOST_POSITIONS} positions")));
        }
        let kind = columns.kind.map_or(Ok(0), |column| kind(row, column))?;
        let cell = |column, bounds| row.quantity(column, |number| number, bounds);
        lists[kind].push(if columns.is_in_degrees {
            let latitude = cell(first, ([-90.0, 90.0], "degrees"))?;
            let degrees = [latitude, cell(second, ([-180.0, 360.0], "degrees"))?];
            let far = || row.blame_row(format!("is over {} km from the first", FARTHEST_M / 1e3));
            plane.get_or_insert_with(|| Plane::touching(degrees)).place(degrees).ok_or_else(far)?
        } else {
            [cell(first, METRES)?, cell(second, METRES)?]
        });
        if let (0, Some(column)) = (kind, columns.id) {
            let id = id(row.text(column)).map_err(|reason| row.blame(column, reason))?;
            if !seen.insert(id.clone()) {
                return Err(row.blame(column, "is an earlier user's id; a user has one row"));
            }
            user_ids.push(id);
        }
        Ok(())
    })?;
    if lists.iter().all(Vec::is_empty) {
        return Err("has no row below its header".to_string());
    }
    let [users, access_points, servers] = lists;
    let positions = Positions { users, user_ids, access_points, servers };
    let side = positions.square().1;
    if !columns.is_in_degrees && X[first.name] == "x" && side > 0.0 && side < 1.0 {
        return Err(
            "spans less than a metre: name its columns `longitude` and `latitude` if they \
                    are degrees, and else `x_m` and `y_m`"
                .to_string(),
        );
    }
    Ok(positions)
}

pub fn write(positions: &Positions, to: &mut csv::Writer<Vec<u8>>) -> csv::Result<()> {
    let Positions { users, user_ids, access_points, servers } = positions;
    let width = if user_ids.is_empty() { 3 } else { 4 };
    to.write_record(&["kind", "x_m", "y_m", "id"][..width])?;
    for (kind, points) in [users, access_points, servers].into_iter().enumerate() {
        for (index, [x, y]) in points.iter().enumerate() {
            let id = user_ids.get(index).filter(|_| kind == 0).map_or("", String::as_str);
            to.write_record(&[KINDS[kind][0], &x.to_string(), &y.to_string(), id][..width])?;
        }
    }
    Ok(())
}
