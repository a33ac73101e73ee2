package filekind

// A Kind of file. Its value is its description.
type Kind string

const (
	toCSV     = "; save the table as CSV"
	toPNG     = "; convert it to PNG"
	toUnpack  = "; unpack it first"
	readImage = "; data.ReadImage reads it"
)

// The kinds that some reader of ferry takes, or has to tell from its own.
const (
	Text        Kind = "plain text; if it is a table, data.ReadCSV reads it"
	JSON        Kind = "JSON text; look for the file that holds the data, or save a table as CSV"
	Zip         Kind = "a zip archive" + toUnpack
	Safetensors Kind = "a safetensors file; serialize.Load reads it"
	PyTorch     Kind = "a PyTorch file; `ferry inspect` lists it, and `ferry convert` converts it"
	Pickle      Kind = "a Python pickle; load it in Python, and save what it holds with torch.save or numpy.save"
	NPY         Kind = "a NumPy array (.npy); data.ReadNPY reads it"
	NPZ         Kind = "a NumPy archive (.npz); data.ReadNPZ reads it"
)

const (
	lfsPointer Kind = "a Git LFS pointer, which stands in for the real file; " +
		"run `git lfs install` and `git lfs pull` in its repository, or use the site's download link"
	annexPointer Kind = "a git-annex pointer, which stands in for the real file; run `git annex get` on it"
	html         Kind = "an HTML page; a download may have saved the page about the file, or a sign-in page, " +
		"so fetch the raw file"
	xml       Kind = "an XML document; if a download gave it, it may hold the server's error"
	codeFence Kind = "text in a Markdown code fence; remove the lines of backticks"
	pdf       Kind = "a PDF document; look for the data that it was made from"

	xlsx           Kind = "an Excel workbook (.xlsx)" + toCSV
	ods            Kind = "an OpenDocument spreadsheet (.ods)" + toCSV
	officeDocument Kind = "a Microsoft Office document" + toCSV
	rData          Kind = "a data file of R (.rds or .RData); load it in R, and save it with write.csv"

	svg  Kind = "an SVG drawing" + toPNG
	bmp  Kind = "a BMP image" + readImage
	tiff Kind = "a TIFF image" + readImage
	heif Kind = "a HEIF image (.heic)" + toPNG
	hdf5 Kind = "an HDF5 file (.h5 or .h5ad); read it with h5py, and save its arrays with numpy.savez"
	idx  Kind = "an IDX file, as of MNIST; data.ReadIDX reads it"
	pnm  Kind = "a Netpbm image (.pgm or .ppm)" + toPNG
)

// signatures are tried in order, so the long ones come before those that could occur by chance.
var signatures = []struct {
	offset int
	magic  string
	kind   Kind
}{
	{257, "ustar", "a tar archive" + toUnpack},
	{128, "DICM", "a DICOM image" + toPNG},
	{0, "\x93NUMPY", NPY},
	{0, "\x89HDF\r\n\x1a\n", hdf5},
	{0, "GGUF", "a GGUF model, for llama.cpp; look for the same model as safetensors"},
	{0, "MATLAB ", "a MATLAB file (.mat); read it with SciPy or h5py, and save its arrays with numpy.savez"},

	{0, "PAR1", "a Parquet file" + toCSV},
	{0, "ARROW1", "an Arrow or Feather file" + toCSV},
	{0, "SQLite format 3\x00", "an SQLite database" + toCSV},
	{0, "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an Excel workbook (.xls) or another old Office document" + toCSV},
	{0, "RDX2\n", rData},
	{0, "RDX3\n", rData},
	{0, "X\n\x00\x00\x00", rData},

	{0, "\x89PNG\r\n\x1a\n", "a PNG image" + readImage},
	{0, "\xff\xd8\xff", "a JPEG image" + readImage},
	{8, "WEBPVP8", "a WebP image" + readImage},
	{0, "II*\x00", tiff},
	{0, "MM\x00*", tiff},
	{0, "II+\x00", "a BigTIFF image" + toPNG},
	{0, "GIF8", "a GIF image" + readImage},
	{4, "ftypavif", "an AVIF image" + toPNG},
	{4, "ftypheic", heif},
	{4, "ftypheix", heif},
	{4, "ftypmif1", heif},
	{0, "\x00\x00\x00\x0cjP  ", "a JPEG 2000 image" + toPNG},
	{0, "P5\n", pnm},
	{0, "P6\n", pnm},

	{0, "PK\x05\x06", Zip},
	{0, "\x1f\x8b\x08", "compressed with gzip" + toUnpack},
	{0, "BZh", "compressed with bzip2" + toUnpack},
	{0, "\xfd7zXZ\x00", "compressed with xz" + toUnpack},
	{0, "\x28\xb5\x2f\xfd", "compressed with Zstandard" + toUnpack},
	{0, "7z\xbc\xaf\x27\x1c", "a 7-Zip archive" + toUnpack},
	{0, "Rar!\x1a\x07", "a RAR archive" + toUnpack},

	// Unsigned bytes: labels, rows, grey images and colour images.
	{0, "\x00\x00\x08\x01", idx},
	{0, "\x00\x00\x08\x02", idx},
	{0, "\x00\x00\x08\x03", idx},
	{0, "\x00\x00\x08\x04", idx},
	{0, "\x80\x02", Pickle},
	{0, "\x80\x03", Pickle},
	{0, "\x80\x04", Pickle},
	{0, "\x80\x05", Pickle},
	{0, "\xff\xfe", Text}, // UTF-16
	{0, "\xfe\xff", Text},
}
