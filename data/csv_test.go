package data_test

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

const clean = "species,bill_length,mass\nAdélie,39.1,3750\nGentoo,NA,5250.5\nAdélie,-0.25,\n"

func TestOrdinaryFilesGiveTheSameTable(t *testing.T) {
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with(",", "\t"))
	require.NoError(t, err)
	captureWarnings(t)
	for name, file := range map[string]string{
		"clean":                 clean,
		"semicolons":            with(",", ";", ".", ","),
		"semicolons and points": with(",", ";"),
		"tabs":                  with(",", "\t"),
		"tabs and commas":       with(",", "\t", ".", ","),
		"bars":                  with(",", " | "),
		"BOM and CRLF":          "\ufeff" + with("\n", "\r\n"),
		"CR":                    with("\n", "\r"),
		"CR CR LF":              with("\n", "\r\r\n"),
		"CR left by paste":      with("ie,", "ie\r,", "oo,", "oo\r,", "es,", "es\r,"),
		"UTF-16":                wide,
		"gzip":                  zipped(t, clean),
		"sep":                   "sep=;\n" + with(",", ";"),
		"title":                 "Penguins, as measured\n\n" + clean,
		"padded title":          "Penguins,,\nPalmer Station,,\n,,\n" + clean,
		"empty rows":            "\n" + with("\n", "\n,,\n \n"),
		"empty columns":         "," + with("\n", ",\n,"),
		"names":                 with("species", " Species", "bill_length", "BILL Length "),
		"NaN":                   with("NA", "NaN"),
		"nothing":               with("NA", ""),
		"quotes":                with("Gentoo", `"Gentoo"`, "39.1", ` "39.1"`),
		"thousands":             with("3750", `"3,750"`, "5250.5", `"5,250.5"`),
		"German thousands":      with(",", ";", "3750", "3.750", "5250.5", "5.250,5", ".", ","),
		"index":                 ",species,bill_length,mass\n0," + strings.Replace(clean[25:], "\n", "\n1,", 2),
	} {
		table, err := data.ReadCSV(strings.NewReader(file))
		require.NoError(t, err, name)
		numbers, err := table.Numbers("bill_length", "Mass")
		require.NoError(t, err, name)
		want := tensor.Of([]float64{39.1, 3750, math.NaN(), 5250.5, -0.25, math.NaN()}, 3, 2)
		testkit.Near(t, want, numbers, 0, name)
		labels, classes, err := table.Labels("species")
		require.NoError(t, err, name)
		assert.Equal(t, []int{0, 1, 0}, tensor.Values[int](labels), name)
		assert.Equal(t, []string{"Adélie", "Gentoo"}, classes, name)
	}
}

// linesOf returns a table's names, and then its rows.
func linesOf(t require.TestingT, table *data.Table) [][]string {
	lines := make([][]string, 1+table.Len())
	lines[0] = table.Names()
	for _, name := range table.Names() {
		cells, err := table.Strings(name)
		require.NoError(t, err)
		for i, cell := range cells {
			lines[1+i] = append(lines[1+i], cell)
		}
	}
	return lines
}

// spelled has a bar between the cells of a table, and a slash between its lines.
func spelled(t *testing.T, table *data.Table) string {
	var lines []string
	for _, cells := range linesOf(t, table) {
		lines = append(lines, strings.Join(cells, "|"))
	}
	return strings.Join(lines, " / ")
}

type tableCase struct{ name, file, want, warning string }

func checkTables(t *testing.T, cases []tableCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			warnings := captureWarnings(t)
			table, err := data.ReadCSV(strings.NewReader(c.file))
			require.NoError(t, err)
			assert.Equal(t, c.want, spelled(t, table))
			warnings.expect(t, c.warning, c.name)
		})
	}
}

func TestQuotesSwallowNoRow(t *testing.T) {
	checkTables(t, []tableCase{
		{"leading quote", "id\tnote\n1\tfine\n2\t\"Up\" was long\n3\tfine\n",
			`id|note / 1|fine / 2|"Up" was long / 3|fine`, ""},
		{"leading quotes in two rows", "note,id\n\"Up\" was long,1\n\"Up, up\" and \"away\",2\n",
			`note|id / "Up" was long|1 / "Up, up" and "away"|2`, ""},
		{"inches", "id,size\n1,5\" disk\n2,12\"\n3,3\"\n", `id|size / 1|5" disk / 2|12" / 3|3"`, ""},
		{"no escapes", "id,note\n1,\"she said \"no\", twice\"\n2,x\n", `id|note / 1|she said "no", twice / 2|x`, ""},
		{"backslashes", "id,note\n1,\"a \\\"b\\\", c\"\n2,x\n", `id|note / 1|a "b", c / 2|x`, ""},
		{"a path", "id,dir\n1,\"C:\\a\\\"\n2,\"D:\\\"\n", `id|dir / 1|C:\a\ / 2|D:\`, ""},
		{"line breaks", "id,note\r\n1,\"one, two\r\n\r\nthree, four\"\r\n2,x\r\n",
			"id|note / 1|one, two\n\nthree, four / 2|x", ""},
		{"line breaks and commas", "id,note\n1,\"a\nb,c\"\n", "id|note / 1|a\nb,c", "line 2, column 2"},
		{"rows in a cell, as advised", "\"id\",\"note\"\n1,\"a\n2,b\"\n", "id|note / 1|a\n2,b", "read as one cell"},
	})
}

func TestTheHeaderIsNoTitleAndNoRowIsTheHeader(t *testing.T) {
	checkTables(t, []tableCase{
		{"trailing comma", "name,score\na,1,\nb,2,\nc,3,\n", "name|score / a|1 / b|2 / c|3", ""},
		{"trailing commas and text", "name,town\na,x,,\nb,y,,\n", "name|town / a|x / b|y", ""},
		{"trailing comma in one column", "name\na,\nb,\n", "name / a / b", ""},
		{"trailing comma in the header", "name,score,\na,1\nb,2\n", "name|score / a|1 / b|2", ""},
		{"trailing comma below a title", "Scores\nname,score\na,1,\nb,2,\n", "name|score / a|1 / b|2", ""},
		{"gaps in the first rows", "a,b,c\nx,,\n,,2\ny,1,2\nz,3,4\n", "a|b|c / x|| / ||2 / y|1|2 / z|3|4", ""},
		{"one name of three", "a,,\nx,1,2\ny,3,4\n", "a|column 2|column 3 / x|1|2 / y|3|4", ""},
		{"no last name", "a,b,\nx,y,z\nu,v,w\n", "a|b|column 3 / x|y|z / u|v|w", ""},
		{"no middle name", "a,,c\nx,y,z\nu,v,w\n", "a|column 2|c / x|y|z / u|v|w", ""},
		{"spaces in the header alone", "name, town\na,x\nb,y\n", "name|town / a|x / b|y", ""},
		{"a hash in the header", "#,name\n1,a\n2,b\n", "#|name / 1|a / 2|b", ""},
		{"a hash above a gap", "#,type,mass\n1,,5\n2,x,6\n3,y,7\n", "#|type|mass / 1||5 / 2|x|6 / 3|y|7", ""},
		{"a hash above a row without numbers", "# id,n,to\na,,x\nb,1,y\nc,2,z\n",
			"# id|n|to / a||x / b|1|y / c|2|z", ""},
		{"no last name above a gap", "a,b,\nx,,p\ny,1,q\nz,2,r\n", "a|b|column 3 / x||p / y|1|q / z|2|r", ""},
		{"a name among its cells", "ham\tGo on\nspam\tWin\nham\tOk\n",
			"ham|Go on / spam|Win / ham|Ok", "taken for the header"},
		{"hashes in the rows", "code,name\n#f00,red\n#00f,blue\n", "code|name / #f00|red / #00f|blue", ""},
		{"a blank line below the header", "a,b\n\nx,none\ny,1\nz,2\n", "a|b / x|none / y|1 / z|2", ""},
		{"no rows", "a,b\n", "a|b", ""},
		{"one column", "first name\nAl Li\nBo\n", "first name / Al Li / Bo", ""},
		{"one column of decimal commas", "mass\n1,5\n2,5\n", "mass / 1,5 / 2,5", ""},
		{"one column with a blank line", "mass\n1\n\n2\n\n", "mass / 1 / 2", "1 in all, the first on line 3"},
		{"a row of nothing", "a,b\n1,2\n,\n3,4\n", "a|b / 1|2 / 3|4", "1 in all, the first on line 3"},
		{"row names without quotes", "a\tb\nx\t1\t2\ny\t3\t4\n", "column 1|a|b / x|1|2 / y|3|4", "row names"},
		{"lists in each row", "id,tags\n1,a;b;c\n2,d;e;f\n3,g;h;i\n", "id|tags / 1|a;b;c / 2|d;e;f / 3|g;h;i", ""},
	})
}

func TestTitlesArePassedOver(t *testing.T) {
	const numbers, want = "name,mass\na,1\nb,2\n", "name|mass / a|1 / b|2"
	const text, wantText = "name,town,land\na,x,p\nb,y,q\n", "name|town|land / a|x|p / b|y|q"
	checkTables(t, []tableCase{
		{"a word", "Penguins\n" + numbers, want, ""},
		{"a word, and semicolons", "Penguins\nname;mass\na;1\nb;2\n", want, ""},
		{"a year", "2024\n" + numbers, want, ""},
		{"quoted", "\"Penguins, as measured\"\n" + numbers, want, ""},
		{"more titles than rows", "One\nTwo\nThree\nFour\nFive\n" + numbers, want, ""},
		{"comments", "# Source: a, b, c\n# Units: kg\n" + numbers, want, ""},
		{"prose, set off", "Penguins, as measured\n\n" + numbers, want, ""},
		{"prose", "Penguins, as measured\n" + numbers, want, `line 1 ("Penguins, as measured")`},
		{"a preamble", "Report,Sales\nDate,2024-01-02\n\n" + text, wantText, `line 2 ("Date,2024-01-02")`},
		{"above text, set off", "Towns,,\n,,\n" + text, wantText, ""},
		{"above text", "Towns of the world\n" + text, wantText, `line 1 ("Towns of the world")`},
		{"above two columns of text", "Towns,\nname,town\na,x\n", "name|town / a|x", `line 1 ("Towns,")`},
		{"above a header with a gap", "# a,b,c\nx,,y\n1,2,3\n4,5,6\n",
			"x|column 2|y / 1|2|3 / 4|5|6", `line 1 ("# a,b,c")`},
		{"above years", "Births\nland,2019,2020\na,1,2\n", "land|2019|2020 / a|1|2", ""},
		{"above one column", "Our penguins\n\nmass\n1\n2\n", "mass / 1 / 2", `line 1 ("Our penguins")`},
	})
}

func TestNumbersAsNames(t *testing.T) {
	const doubt = "line 1 is taken for the header"
	checkTables(t, []tableCase{
		{"years", "country,2019,2020\na,1,2\nb,3,4\nc,5,6\n", "country|2019|2020 / a|1|2 / b|3|4 / c|5|6", ""},
		{"falling years", "land,2020,2010,2000\na,1,2,3\n", "land|2020|2010|2000 / a|1|2|3", ""},
		{"uneven years", "land,1990,2005,2007\na,1,2,3\n", "land|1990|2005|2007 / a|1|2|3", doubt},
		{"one year", "land,2019\na,1\nb,2\n", "land|2019 / a|1 / b|2", doubt},
		{"years and a total", "land,2019,2020,sum\na,1,2,3\n", "land|2019|2020|sum / a|1|2|3", ""},
		{"years above such numbers", "shop,2019,2020\na,1950,2100\n", "shop|2019|2020 / a|1950|2100", doubt},
		{"days", "land,2020-01-01,2020-01-02\na,1,2\n", "land|2020-01-01|2020-01-02 / a|1|2", ""},
		{"weeks", "shop,1,2,3\na,7,4,9\n", "shop|1|2|3 / a|7|4|9", doubt},
		{"doses", "id,0.1,1,10\n1,7,4,9\n", "id|0.1|1|10 / 1|7|4|9", doubt},
		{"a Series by time", ",0\n0.1,7\n0.2,3\n", "column 1|0 / 0.1|7 / 0.2|3", doubt},
		{"wavelengths", "4.1,4.2,4.4,5,6,7,8,9\n3,1,4,1,5,9,2,6\n", "4.1|4.2|4.4|5|6|7|8|9 / 3|1|4|1|5|9|2|6", ""},
	})
}

func TestWhatRAndPandasWrite(t *testing.T) {
	const mixed = "%sname|mass|adult|seen / %sAdélie, 5\" tall|1.234|%s|2020-01-02 / " +
		"%stwo\nlines; \"quoted\"||%s| / %s|%s||2021-03-04"
	for pattern, want := range map[string]string{
		"r_mixed.*":  fmt.Sprintf(mixed, "column 1|", "1|", "TRUE", "2|", "FALSE", "3|", "1e+05"),
		"r_text.*":   "column 1|colour|shape / a b|red|round / c|dark blue|flat",
		"r_vector.*": "column 1|x / 1|1.5 / 2|2.5",
		"r_words.*":  "column 1|x / 1|a b / 2|c",
		"r_matrix.*": "column 1|V1|V2 / 1|1.5|2 / 2|3|4",
		"r_doses.*":  "column 1|5|20 / 1|7|2 / 2|1|9",
		"r_cases.*":  "column 1|X (column 2)|x (column 3) / 1|1|0.5 / 2|2|1.5",

		"pandas_mixed.csv":       fmt.Sprintf(mixed, "column 1|", "0|", "True", "1|", "False", "2|", "100000.0"),
		"pandas_mixed.bare":      fmt.Sprintf(mixed, "", "", "True", "", "False", "", "100000.0"),
		"pandas_array.csv":       "column 1|0|1 / 0|1.5|2 / 1|3.0|4",
		"pandas_array.bare":      "0|1 / 1.5|2 / 3.0|4",
		"pandas_years.csv":       "column 1|2019|2020 / 0|1|2 / 1|3|4",
		"pandas_years.bare":      "2019|2020 / 1|2 / 3|4",
		"pandas_lists.csv":       "column 1|tags / 0|a;b / 1|c;d / 2| / 3|e;f",
		"pandas_lists.bare":      "tags / a;b / c;d /  / e;f",
		"pandas_series.csv":      "column 1|0 / 0|7 / 1|3 / 2|5",
		"pandas_two_indexes.csv": "column 1|column 2|shape / a|p|round / a|q|flat",
	} {
		paths, err := filepath.Glob("testdata/tables/" + pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			t.Run(filepath.Base(path), func(t *testing.T) {
				warnings := captureWarnings(t)
				table, err := data.ReadFile(path, data.ReadCSV)
				require.NoError(t, err)
				withPoints := strings.NewReplacer("1,", "1.", "2,", "2.", "0,", "0.").Replace(spelled(t, table))
				assert.Equal(t, want, withPoints)
				if pattern != "pandas_array.bare" { // 0,1 could be a row
					warnings.expect(t, "", path)
				}
				if table.Has("mass") {
					numbers, err := table.Numbers("mass", "adult")
					require.NoError(t, err)
					want := []float64{1.234, 1, math.NaN(), 0, 1e5, math.NaN()}
					testkit.Near(t, tensor.Of(want, 3, 2), numbers, 0, path)
				}
			})
		}
	}
	_, err := data.ReadFile("testdata/tables/pandas_two_headers.csv", data.ReadCSV)
	assert.ErrorContains(t, err, "lines 1 and 2 both look like headers")
}

func TestBadTablesNameTheRowTheColumnAndTheCause(t *testing.T) {
	const unclosed, noHeader = ": the quote that opens the cell is never closed", "line 1 has numbers where the names"
	const closedLater = ": the quote that opens the cell is not closed on its line"
	for file, want := range map[string]string{
		"":                       "it is empty",
		"\n,,\n":                 "it is empty",
		"a,b\n1,2\n3,x\n":        `line 3, column "b": "x" is not a number`,
		"a,b\n1,\"1,234\"\n":     `line 2, column "b": "1,234" could have a decimal mark or grouped thousands`,
		"a;b\n1;1.234\n":         `line 2, column "b": "1.234" could have`,
		"a;b\n1;1.5\n2;2,5\n":    `line 3, column "b": "2,5" is not a number with the decimal mark '.'`,
		"a,c\n1,2\n":             `there is no column "b"`,
		"b,B\n1,2\n":             `columns 1 and 2 are both named "b"; rename one, or ask for "b (column 1)"`,
		"a,b\nAd\xe9lie,1\n":     "line 2 is not text in UTF-8",
		"a,b\r1,2\r\x00":         "line 3 is not text in UTF-8, for it has a NUL byte",
		"a,b\n1,2\n3,4\n5,6,7\n": "line 4 has 3 cells, and the header on line 1 has 2",
		"a,b\n1,2\n3,4\n5\n":     "line 4 has 1 cells",
		"a;b\n1;2\n3\n4\n5\n":    "line 3 has 1 cells",
		"a,b\nx,1,5\ny,2,5\n":    `either column 1 ("x") or column 3 ("5") has no name`,
		"a,b\n1,2,3,4\n5,6,7,8":  "line 2 has 4 cells, and the header on line 1 has 2",
		"name\na,x\nb,y\n":       "line 1 could be a title or the header",
		"1,2\na,b,c\n3,4,5\n":    "line 1 looks like a row",

		"id,note\n1,fine\n2,\"never closed\n3,fine\n":    "line 3, column 2" + unclosed,
		"id\tnote\r\n1\t\"open\r\n2\t\"quoted\"\r\n":     "line 2, column 2" + unclosed,
		"id,note\n1,\"two\nlines\"\n2,\"":                "line 4, column 2" + unclosed,
		"\"id,note\n1,fine\n":                            "line 1, column 1" + unclosed,
		"id,note\n1,\"open\n2,fine\n3,12\"\n":            "line 2, column 2" + closedLater,
		"who\tnote\nx\t\"open\ny\tfine\nz\tdone\"\n":     "line 2, column 2" + closedLater,
		"a,b\n" + strings.Repeat("1,2\n", 2000) + "3,\"": "line 2002, column 2" + unclosed,

		"5.1,3.5,x\n4.9,3.0,y\n":                       noHeader,
		"cat,1\ndog,2\n":                               noHeader,
		"1,2,3\n4,5,6\n7,8,9\n":                        noHeader,
		"1,5;2,5\n3,5;4,5\n":                           noHeader,
		"a,NA\nb,1\nc,2\n":                             noHeader,
		"1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n":           noHeader,
		"5.1  3.5 x\n4.9  3.0 y\n":                     noHeader,
		"7\n8\n":                                       noHeader,
		"Al,1985,2010\nBo,1990,2015\n":                 noHeader,
		"Al,1985,1990\nBo,1990,1991\nCy,1970,\nDi,,\n": noHeader,
		"2020-01-01,x\n2020-01-02,y\n":                 noHeader,
		"red,yes\nblue,yes\nred,no\n":                  noHeader,
	} {
		table, err := data.ReadCSV(strings.NewReader(file))
		if err == nil {
			_, err = table.Numbers("b")
		}
		if assert.ErrorIs(t, err, data.ErrFormat, "%q", file) {
			assert.ErrorContains(t, err, want, "%q", file)
		}
	}
}

func TestATableOverTheLimitIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large.csv")
	require.NoError(t, os.WriteFile(path, []byte(strings.Repeat(clean, 100)), 0o666))
	require.NoError(t, os.Truncate(path, 2<<30))
	_, err := data.ReadFile(path, data.ReadCSV)
	assert.ErrorContains(t, err, "over the limit of 2 GiB")
}

func TestWhatEncodingCSVWritesComesBack(t *testing.T) {
	captureWarnings(t)
	text := rapid.StringMatching(`[b-h#"]([b-h,;|"\\ \n]{0,6}[b-h,;"])?`)
	number := rapid.StringMatching(`[0-9]{1,3}(\.[0-9])?`)
	rapid.Check(t, func(t *rapid.T) {
		lines := make([][]string, rapid.IntRange(2, 8).Draw(t, "lines"))
		for column := range rapid.IntRange(2, 5).Draw(t, "columns") {
			lines[0] = append(lines[0], string(rune('p'+column)))
			cells := rapid.SampledFrom([]*rapid.Generator[string]{text, number}).Draw(t, "kind")
			if column > 0 {
				cells = rapid.OneOf(cells, rapid.Just(""))
			}
			for i := 1; i < len(lines); i++ {
				lines[i] = append(lines[i], cells.Draw(t, "cell"))
			}
		}
		var file strings.Builder
		w := csv.NewWriter(&file)
		w.Comma = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "separator")
		w.UseCRLF = rapid.Bool().Draw(t, "CRLF")
		require.NoError(t, w.WriteAll(lines))

		table, err := data.ReadCSV(strings.NewReader(file.String()))
		require.NoError(t, err, "%q", file.String())
		require.Equal(t, lines, linesOf(t, table), "%q", file.String())
	})
}

func FuzzReadCSV(f *testing.F) {
	f.Add(clean)
	f.Add("Title;;\n;a;b\n1;\"1.234,5\";NA;\n")
	f.Add("\"a\" \"b\"\n\"1\" \"x\\\"\ny\" 2\n")
	f.Add("# note\r\nland\t2019\t2020\r\n\"Up\" was\t1\t2\r\n")
	captureWarnings(f)
	f.Fuzz(func(t *testing.T, file string) {
		table, err := data.ReadCSV(strings.NewReader(file))
		if err != nil {
			require.ErrorIs(t, err, data.ErrFormat)
			return
		}
		for _, name := range table.Names() {
			labels, _, err := table.Labels(name)
			require.NoError(t, err)
			require.Equal(t, table.Len(), labels.Len())
			if _, err := table.Numbers(name); err != nil {
				require.ErrorIs(t, err, data.ErrFormat)
			}
		}
	})
}
