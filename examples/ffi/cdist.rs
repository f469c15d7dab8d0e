//! Calls tensorops through dlopen, with no crates:
//! rustc --edition 2021 cdist.rs && ./cdist [path/to/libtensorops.so.1]

use std::error::Error;
use std::ffi::{c_void, CStr, CString};
use std::mem::{size_of, transmute};
use std::os::raw::{c_char, c_int};
use std::ptr::{null, null_mut};

type Handle = *mut c_void;
type Inputs = *const Handle;
type Outputs = *mut Handle;

const RTLD_NOW: c_int = 2;
const FLOAT32: i32 = 12;
const ATTR_STRING: i32 = 4;

#[repr(C)]
struct Attr {
    size: u32,
    kind: i32,
    name: *const c_char,
    integer: i64,
    real: f64,
    string: *const c_char,
    list: *const i64,
    count: i64,
}

extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> Handle;
    fn dlsym(library: Handle, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
}

unsafe fn text(string: *const c_char) -> String {
    CStr::from_ptr(string).to_string_lossy().into_owned()
}

unsafe fn found(address: *mut c_void) -> Result<*mut c_void, String> {
    if address.is_null() { Err(text(dlerror())) } else { Ok(address) }
}

/// Declares `Library`, with a field for each function, which `open` looks up as tops_<name>.
macro_rules! library {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        struct Library { $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)* }

        impl Library {
            unsafe fn open(path: &CStr) -> Result<Self, String> {
                let library = found(dlopen(path.as_ptr(), RTLD_NOW))?;
                let symbol = |name: &str| found(dlsym(library, name.as_ptr().cast()));
                Ok(Self { $($name: transmute(symbol(concat!("tops_", stringify!($name), "\0"))?),)* })
            }
        }
    };
}

library! {
    error_code(Handle) -> i32;
    error_message(Handle) -> *const c_char;
    error_release(Handle);
    tensor_wrap(*mut c_void, i32, i32, *const i64, *const i64, *const c_void, Outputs) -> Handle;
    tensor_release(Handle);
    command_create(*const c_char, *const Attr, i32, Outputs) -> Handle;
    command_release(Handle);
    forward(Handle, Handle, Inputs, i32, Outputs, i32, u64) -> Handle;
    backward(Handle, Handle, Inputs, i32, Inputs, i32, Inputs, i32, Outputs, i32, u64, u64) -> Handle;
}

/// A handle, and the function that releases it.
struct Owned(Handle, unsafe extern "C" fn(Handle));

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { (self.1)(self.0) }
    }
}

/// Rust's memory, and a tensor over it. Fields drop in this order.
struct Matrix {
    tensor: Owned,
    data: Vec<f32>,
}

impl Library {
    unsafe fn check(&self, error: Handle) -> Result<(), String> {
        if error.is_null() {
            return Ok(());
        }
        let error = Owned(error, self.error_release);
        Err(format!("error {}: {}", (self.error_code)(error.0), text((self.error_message)(error.0))))
    }

    unsafe fn matrix(&self, columns: usize, mut data: Vec<f32>) -> Result<Matrix, String> {
        let shape = [(data.len() / columns) as i64, columns as i64];
        let mut tensor = Owned(null_mut(), self.tensor_release);
        let memory = data.as_mut_ptr().cast();
        self.check((self.tensor_wrap)(memory, FLOAT32, 2, shape.as_ptr(), null(), null(), &mut tensor.0))?;
        Ok(Matrix { tensor, data })
    }
}

fn show(label: &str, matrix: &Matrix) {
    println!("{label}: {}", matrix.data.iter().map(f32::to_string).collect::<Vec<_>>().join(" "));
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = CString::new(std::env::args().nth(1).unwrap_or_else(|| "libtensorops.so.1".into()))?;
    unsafe {
        let lib = Library::open(&path)?;
        let metric = Attr {
            size: size_of::<Attr>() as u32,
            kind: ATTR_STRING,
            name: b"metric\0".as_ptr().cast(),
            string: b"sqeuclidean\0".as_ptr().cast(),
            ..std::mem::zeroed()
        };
        let mut cdist = Owned(null_mut(), lib.command_release);
        lib.check((lib.command_create)(b"cdist\0".as_ptr().cast(), &metric, 1, &mut cdist.0))?;
        let cpu = null_mut();

        let (x, y) = (lib.matrix(2, vec![0., 0., 1., 2.])?, lib.matrix(2, vec![3., 4.])?);
        let mut d = lib.matrix(1, vec![0.; 2])?;
        let inputs = [x.tensor.0, y.tensor.0];
        lib.check((lib.forward)(cdist.0, cpu, inputs.as_ptr(), 2, &mut d.tensor.0, 1, 0))?;
        show("distances", &d);

        // Output gradients, inputs, outputs (cdist needs none), and the gradients to write.
        let (dd, mut dx) = (lib.matrix(1, vec![1.; 2])?, lib.matrix(2, vec![0.; 4])?);
        let (grads, results) = (&dd.tensor.0, &mut dx.tensor.0);
        lib.check((lib.backward)(cdist.0, cpu, grads, 1, inputs.as_ptr(), 2, null(), 0, results, 1, 0, 0))?;
        show("gradient of x", &dx);

        let wide = lib.matrix(3, vec![0.; 3])?;
        let inputs = [x.tensor.0, wide.tensor.0];
        if let Err(message) = lib.check((lib.forward)(cdist.0, cpu, inputs.as_ptr(), 2, &mut d.tensor.0, 1, 0)) {
            println!("{message}");
        }
    }
    Ok(())
}
