//! The file of positions: a row for each user, access point or server.

use std::collections::HashSet;

use brink_sim::data::Positions;

use super::cells::{canonical_id, normalise_name};
use super::globe::{Geodetic, MAX_DISTANCE_M, TangentPlane};
use super::sheet::{Bounds, Column, Header, HeaderMismatch, Row, Sheet};

const MAX_POSITIONS: usize = 200_000;
const METRES: Bounds = Bounds { low: -1e8, high: 1e8, unit: "m" };
const LATITUDE_DEGREES: Bounds = Bounds { low: -90.0, high: 90.0, unit: "degrees" };
const LONGITUDE_DEGREES: Bounds = Bounds { low: -180.0, high: 360.0, unit: "degrees" };

// Each column may have any of these names, of which the earlier ones win.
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

/// The words for users, for access points and for servers. A plural is accepted too.
const KIND_ALIASES: [&[&str]; 3] = [
    &["user", "device", "ue", "mobile", "terminal", "client", "user_equipment"],
    &["access_point", "ap", "base_station", "bs", "gnb", "enb", "site", "rsu"],
    &["server", "cpu", "edge", "edge_server", "edge_cpu", "mec", "mec_server", "cloudlet"],
];
/// The index of users in [`KIND_ALIASES`].
const USER_KIND: usize = 0;

struct Columns {
    kind: Option<Column>,
    id: Option<Column>,
    /// The columns of x and y, or of latitude and longitude.
    coordinates: [Column; 2],
    is_in_degrees: bool,
}

fn find_columns(header: &Header) -> Result<Columns, HeaderMismatch> {
    let find = |aliases: &[&str]| header.column(aliases.iter().copied());
    let kind = find(KIND)?;
    let id = find(ID)?;
    let x = find(X)?;
    let y = find(Y)?;
    let latitude = find(LATITUDE)?;
    let longitude = find(LONGITUDE)?;
    match [x, y, latitude, longitude] {
        // Beside latitude and longitude, a bare `x` and `y` are often the same degrees again.
        [.., Some(latitude), Some(longitude)] => {
            Ok(Columns { kind, id, coordinates: [latitude, longitude], is_in_degrees: true })
        }
        [Some(x), Some(y), ..] => {
            Ok(Columns { kind, id, coordinates: [x, y], is_in_degrees: false })
        }
        _ => Err(HeaderMismatch {
            columns_found: [kind, id, x, y, latitude, longitude].iter().flatten().count(),
            reason: "must have `x_m` and `y_m`, or `latitude` and `longitude`".to_string(),
        }),
    }
}

/// Returns the row's kind as an index into [`KIND_ALIASES`].
fn read_kind(row: &Row<'_>, column: Column) -> Result<usize, String> {
    let given = normalise_name(row.text(column));
    let is_given = |name: &&str| {
        given.strip_prefix(&normalise_name(name)).is_some_and(|s| ["", "s"].contains(&s))
    };
    (KIND_ALIASES.iter().position(|names| names.iter().any(is_given)))
        .ok_or_else(|| row.cell_error(column, "is none of user, access_point and server"))
}

pub fn read(text: &str) -> Result<Positions, String> {
    let (mut sheet, columns) = Sheet::open(text, find_columns)?;
    let [first, second] = columns.coordinates;
    let bounds = if columns.is_in_degrees { LONGITUDE_DEGREES } else { METRES };
    sheet.detect_decimal_mark(&columns.coordinates, bounds.high);
    let mut points_by_kind = [const { Vec::new() }; 3];
    let mut tangent_plane = None;
    let mut user_ids = Vec::new();
    let mut seen_ids = HashSet::new();
    sheet.for_each_row(|row| {
        if points_by_kind.iter().map(Vec::len).sum::<usize>() == MAX_POSITIONS {
            return Err(row.row_error(format!("is past the limit of {MAX_POSITIONS} positions")));
        }
        let kind = columns.kind.map_or(Ok(USER_KIND), |column| read_kind(row, column))?;
        let cell = |column, bounds| row.quantity(column, |number| number, bounds);
        points_by_kind[kind].push(if columns.is_in_degrees {
            let latitude = cell(first, LATITUDE_DEGREES)?;
            let longitude = cell(second, LONGITUDE_DEGREES)?;
            let place = Geodetic { latitude, longitude };
            let too_far =
                || row.row_error(format!("is over {} km from the first", MAX_DISTANCE_M / 1e3));
            let tangent_plane = tangent_plane.get_or_insert_with(|| TangentPlane::at(place));
            tangent_plane.project(place).ok_or_else(too_far)?
        } else {
            [cell(first, METRES)?, cell(second, METRES)?]
        });
        if kind == USER_KIND
            && let Some(column) = columns.id
        {
            let id =
                canonical_id(row.text(column)).map_err(|reason| row.cell_error(column, reason))?;
            if !seen_ids.insert(id.clone()) {
                return Err(row.cell_error(column, "is an earlier user's id; a user has one row"));
            }
            user_ids.push(id);
        }
        Ok(())
    })?;
    if points_by_kind.iter().all(Vec::is_empty) {
        return Err("has no row below its header".to_string());
    }
    let [users, access_points, servers] = points_by_kind;
    let positions = Positions { users, user_ids, access_points, servers };
    let (_, side) = positions.square();
    if !columns.is_in_degrees && X[first.alias_index] == "x" && side > 0.0 && side < 1.0 {
        return Err(
            "spans less than a metre: name its columns `longitude` and `latitude` if they \
                    are degrees, and else `x_m` and `y_m`"
                .to_string(),
        );
    }
    Ok(positions)
}

pub fn write(positions: &Positions, writer: &mut csv::Writer<Vec<u8>>) -> csv::Result<()> {
    let Positions { users, user_ids, access_points, servers } = positions;
    let width = if user_ids.is_empty() { 3 } else { 4 };
    writer.write_record(&["kind", "x_m", "y_m", "id"][..width])?;
    for (kind, points) in [users, access_points, servers].into_iter().enumerate() {
        for (index, [x, y]) in points.iter().enumerate() {
            let id = user_ids.get(index).filter(|_| kind == USER_KIND).map_or("", String::as_str);
            writer.write_record(
                &[KIND_ALIASES[kind][0], &x.to_string(), &y.to_string(), id][..width],
            )?;
        }
    }
    Ok(())
}
