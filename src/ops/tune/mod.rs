mod devices;
pub mod goal;
pub mod timing;
