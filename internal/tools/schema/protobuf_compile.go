package schema

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"text/scanner"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/types/descriptorpb"
)

var errNoImport = errors.New("an import is not among the schema's references")

// compileProtobuf returns the file of each source, in their order.
func compileProtobuf(ctx context.Context, sources []source) (linker.Files, error) {
	texts := map[string]string{}
	var names []string
	for _, s := range sources {
		texts[s.name] = s.text
		names = append(names, s.name)
	}
	resolve := func(name string) (protocompile.SearchResult, error) {
		text, found := texts[name]
		if !found {
			text, found = builtInImport(name)
		}
		if !found {
			return protocompile.SearchResult{}, errNoImport
		}
		file, err := parseProtobuf(name, text)
		return protocompile.SearchResult{Proto: file}, err
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(resolve))}
	return compiler.Compile(ctx, names...)
}

// parseProtobuf takes a file's text, or its descriptor in base64 as some serializers register it.
func parseProtobuf(name, text string) (*descriptorpb.FileDescriptorProto, error) {
	if serialized, err := base64.StdEncoding.DecodeString(text); err == nil {
		file := &descriptorpb.FileDescriptorProto{}
		if err := proto.Unmarshal(serialized, file); err != nil {
			return nil, err
		}
		file.Name = &name
		nameFieldsForJSON(file.GetMessageType())
		return file, checkNames(file)
	}
	if err := checkNesting(text); err != nil {
		return nil, err
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(text), handler)
	if err != nil {
		return nil, err
	}
	// Not validated: registries print what protoc forbids, such as a map's entry as a message of its own.
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return nil, err
	}
	file := result.FileDescriptorProto()
	putMapEntriesLast(file.GetMessageType())
	return file, cmp.Or(checkNames(file), protorange.Range(file.ProtoReflect(), dropCustomOptions))
}

// checkNesting comes before the parser, whose stack a text could overflow. No recover would catch that.
func checkNesting(text string) error {
	tokens := new(scanner.Scanner).Init(strings.NewReader(text))
	tokens.Mode = scanner.GoTokens &^ scanner.ScanRawStrings
	tokens.Error = func(*scanner.Scanner, string) {} // the parser has its own words
	depth := 0
	for token := tokens.Scan(); token != scanner.EOF; token = tokens.Scan() {
		switch token {
		case '{', '[', '<':
			depth++
		case '}', ']', '>':
			depth = max(depth-1, 0)
		}
		if depth > maxDepth {
			return errors.New("it is nested too deeply")
		}
	}
	return nil
}

func checkNames(file *descriptorpb.FileDescriptorProto) error {
	longest := max(longestScope(file.GetMessageType()), longestName(file.GetEnumType()), longestName(file.GetService()))
	if len(file.GetPackage())+longest > maxNameBytes {
		return errLongName
	}
	return nil
}

func longestScope(messages []*descriptorpb.DescriptorProto) (longest int) {
	for _, message := range messages {
		inner := max(longestScope(message.GetNestedType()), longestName(message.GetEnumType()))
		longest = max(longest, len(message.GetName())+len(".")+inner)
	}
	return longest
}

func longestName[D interface{ GetName() string }](declared []D) (longest int) {
	for _, d := range declared {
		longest = max(longest, len(d.GetName()))
	}
	return longest
}

// nameFieldsForJSON fills in what generated code leaves out and the compiler requires.
func nameFieldsForJSON(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		for _, field := range message.GetField() {
			field.JsonName = field.Name
		}
		nameFieldsForJSON(message.GetNestedType())
	}
}

// putMapEntriesLast lets a payload's indexes count the messages that the text declares, as Confluent's readers do.
// The parser adds one for each map.
func putMapEntriesLast(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		var declared, entries []*descriptorpb.DescriptorProto
		for _, nested := range message.GetNestedType() {
			if nested.GetOptions().GetMapEntry() {
				entries = append(entries, nested)
			} else {
				declared = append(declared, nested)
			}
		}
		putMapEntriesLast(declared)
		message.NestedType = slices.Concat(declared, entries)
	}
}

// dropCustomOptions removes what has no bearing on the wire, and what registries accept without its import.
func dropCustomOptions(path protopath.Values) error {
	last := path.Index(-1)
	if field := last.Step.FieldDescriptor(); field == nil || field.Name() != "uninterpreted_option" {
		return nil
	}
	list, kept := last.Value.List(), 0
	for i := range list.Len() {
		option := list.Get(i).Message().Interface().(*descriptorpb.UninterpretedOption)
		if !slices.ContainsFunc(option.GetName(), (*descriptorpb.UninterpretedOption_NamePart).GetIsExtension) {
			list.Set(kept, list.Get(i))
			kept++
		}
	}
	list.Truncate(kept)
	return nil
}
