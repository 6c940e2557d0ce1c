//! Latitude and longitude as metres east and north.

use brink_sim::data::Point;

/// The WGS 84 ellipsoid.
const RADIUS_M: f64 = 6_378_137.0;
const ECCENTRICITY_SQUARED: f64 = 6.694_379_990_14e-3;
/// Within this, the plane shortens no distance by more than 0.1%.
pub const FARTHEST_M: f64 = 250e3;

/// The plane that touches the Earth at one place. It has no seam at 180° or at a pole.
pub struct Plane {
    origin: [f64; 3],
    axes: [[f64; 3]; 2],
}

/// Sine and cosine of latitude, then of longitude.
fn angles(degrees: [f64; 2]) -> [(f64, f64); 2] {
    degrees.map(|angle| libm::sincos(angle.to_radians()))
}

fn from_earths_centre(degrees: [f64; 2]) -> [f64; 3] {
    let [(sin_lat, cos_lat), (sin_lon, cos_lon)] = angles(degrees);
    let normal = RADIUS_M / (1.0 - ECCENTRICITY_SQUARED * sin_lat * sin_lat).sqrt();
    [cos_lat * cos_lon, cos_lat * sin_lon, (1.0 - ECCENTRICITY_SQUARED) * sin_lat]
        .map(|x| normal * x)
}

impl Plane {
    /// `degrees` is latitude, then longitude.
    pub fn touching(degrees: [f64; 2]) -> Self {
        let [(sin_lat, cos_lat), (sin_lon, cos_lon)] = angles(degrees);
        let north = [-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat];
        Self { origin: from_earths_centre(degrees), axes: [[-sin_lon, cos_lon, 0.0], north] }
    }

    /// To the millimetre; `None` beyond [`FARTHEST_M`].
    pub fn place(&self, degrees: [f64; 2]) -> Option<Point> {
        let point = from_earths_centre(degrees);
        let away = [0, 1, 2].map(|axis| point[axis] - self.origin[axis]);
        let along = |axis: [f64; 3]| axis.iter().zip(away).map(|(a, b)| a * b).sum::<f64>();
        let metres = self.axes.map(|axis| (along(axis) * 1e3).round() / 1e3 + 0.0);
        (along(away).sqrt() <= FARTHEST_M).then_some(metres)
    }
}
