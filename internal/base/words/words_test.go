package words

import "testing"

func TestSpelling(t *testing.T) {
	for _, test := range [][2]string{
		{Count(1, "record"), "1 record"},
		{Count(1_234_567, "record"), "1,234,567 records"},
		{Some([]string{"a"}, 3), "a"},
		{Some([]string{"a", "b", "c"}, 3), "a, b and c"},
		{Some([]string{"a", "b", "c", "d"}, 2), "a, b and 2 more"},
		{Ranges([]int32{7, 2, 0, 1}), "0-2,7"},
		{Shell("--set", "a=1", "", "it's $HOME", "*"), `--set a=1 '' 'it'\''s $HOME' '*'`},
	} {
		if test[0] != test[1] {
			t.Errorf("got %s, want %s", test[0], test[1])
		}
	}
}
