package cli

import (
	"cmp"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/consumer"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan/units"
	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/records"
)

type searchFlags struct {
	key, keyEncoding      string
	filter                records.FilterSpec
	to, include           string
	maxBytes, resume      string
	maxTime               time.Duration
	allPartitions, follow bool

	several bool // more than one topic may be read
}

// selectingFlags make a run a search. With those that bound the work, or with several topics, it has no group either.
var (
	selectingFlags = []string{"key", "contains", "matches", "field", "header", "to", "resume"}
	grouplessFlags = append([]string{"include", "max-bytes", "max-time"}, selectingFlags...)
)

func (f *searchFlags) declare(flags *pflag.FlagSet) {
	flags.StringVarP(&f.key, "key", "k", "", "find the records with this `KEY`, in its order")
	flags.StringVar(&f.keyEncoding, "key-encoding", "text",
		"the `FORM` of --key: text, which may have escapes such as \\xff, hex, or base64")
	flags.BoolVar(&f.allPartitions, "all-partitions", false,
		"look for --key everywhere, also where samples of a large topic say that it is not")
	flags.StringArrayVar(&f.filter.Contains, "contains", nil, "find values that contain `TEXT`; repeatable")
	flags.StringArrayVar(&f.filter.Matches, "matches", nil, "find values in which `REGEXP` matches; repeatable")
	flags.StringArrayVar(&f.filter.Fields, "field", nil,
		"find JSON values with `PATH=VALUE`, PATH~REGEXP or just PATH, such as customer.id=42; repeatable")
	flags.StringArrayVar(&f.filter.Headers, "header", nil,
		"find records with the header `NAME=VALUE`, NAME~REGEXP or just NAME; repeatable")
	flags.StringVar(&f.to, "to", "", "find only what comes before this `POSITION`; also --until")
	flags.StringVar(&f.include, "include", "", "read the topics whose whole names match `REGEXP`")
	flags.StringVar(&f.maxBytes, "max-bytes", "", "stop after fetching about `SIZE`, such as 500MB")
	flags.DurationVar(&f.maxTime, "max-time", 0, "stop after reading for this long")
	flags.StringVar(&f.resume, "resume", "", "go on at the `OFFSETS` that a search printed when it stopped")
	flags.BoolVarP(&f.follow, "follow", "f", false, "let a search wait for new records")
}

// search reads all of consume's flags.
func (f consumeFlags) search(
	command *cobra.Command, topics []string, file client.ConsumerSettings, out *render.Output,
) (search consumer.Search, err error) {
	given := command.Flags().Changed
	f.several = len(topics) > 1 || given("include")
	if err := f.checkSearch(command); err != nil {
		return search, err
	}
	selects := slices.ContainsFunc(selectingFlags, given)
	if selects { // a client's file says where its consumers begin, which is not where to look for a record
		file.Group, file.From, file.NoReset = "", "", false
	} else if file.Group != "" && (f.several || slices.ContainsFunc(grouplessFlags, given)) {
		out.Note("the file's group.id is not used with several topics, --max-bytes or --max-time")
		file.Group = ""
	}
	search.Options, err = f.options(command, cmp.Or(topics...), file, out)
	if err != nil {
		return search, err
	}
	search.UntilEnd = f.untilEnd || selects && !f.follow
	search.Query, err = f.query(given)
	search.Query.Topics = topics
	return search, err
}

func (f consumeFlags) checkSearch(command *cobra.Command) error {
	given := command.Flags().Changed
	for _, group := range []string{"group", "share-group"} {
		if at := slices.IndexFunc(grouplessFlags, given); at >= 0 && given(group) {
			return render.Invalid("--%s reads without a group, so that nothing is committed; leave out --%s",
				grouplessFlags[at], group)
		}
		if f.several && given(group) {
			return render.Invalid("a member of a group reads one topic here; name one, or leave out --%s", group)
		}
	}
	switch {
	case !given("key") && (given("key-encoding") || given("all-partitions")):
		return render.Invalid("--key-encoding and --all-partitions are for a search by key; add --key")
	case given("max-time") && f.maxTime <= 0:
		return render.Invalid("--max-time must be above zero, such as 30s")
	case given("resume") && f.resume == "":
		return render.Invalid("--resume cannot be empty; leave it out to begin a search")
	}
	return cmp.Or(atMostOne(command, "follow", "until-end"), atMostOne(command, "follow", "to"),
		atMostOne(command, "follow", "resume"), atMostOne(command, "all-partitions", "partition"))
}

func (f searchFlags) query(given func(string) bool) (q records.Query, err error) {
	q.AllPartitions, q.Limits.Time = f.allPartitions, f.maxTime
	var keyErr, filterErr, toErr, includeErr, bytesErr, resumeErr error
	if given("key") {
		encoding, err := choose("key-encoding", f.keyEncoding, keyEncodings)
		if err != nil {
			return q, err
		}
		q.Keys, keyErr = records.ParseKey(f.key, encoding)
	}
	q.Filter, filterErr = f.filter.Compile()
	if given("to") {
		q.To = &position.Position{}
		*q.To, toErr = position.Parse(f.to, time.Now())
	}
	if given("include") {
		q.Pattern, includeErr = records.CompilePattern(f.include)
	}
	if given("max-bytes") {
		q.Limits.Bytes, bytesErr = parseBudget(f.maxBytes)
	}
	q.Resume, resumeErr = records.ParsePositions(f.resume)
	return q, cmp.Or(invalid("--key: ", keyErr), invalid("", filterErr), invalid("--to: ", toErr),
		invalid("--include: ", includeErr), bytesErr, invalid("--resume: ", resumeErr))
}

var keyEncodings = map[string]records.KeyEncoding{"text": records.Text, "hex": records.Hex, "base64": records.Base64}

func parseBudget(text string) (int64, error) {
	size, err := units.DecimalPoint.Size(text)
	if err != nil {
		return 0, render.Invalid("--max-bytes %q %w", text, err)
	} else if size < 1 {
		return 0, render.Invalid("--max-bytes must be above zero, such as 500MB")
	}
	return int64(min(size, 1<<62)), nil
}

// invalid is nil for nil.
func invalid(prefix string, err error) error {
	if err == nil {
		return nil
	}
	return render.Invalid("%s%w", prefix, err)
}
