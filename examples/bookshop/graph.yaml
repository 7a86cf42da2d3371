# A made-up bookshop. The last 20 books have no genre yet.
nodes:
  book:
    file: books.csv
    id: book_id
    numeric: [year, price]
    categorical: [binding]
    text: [title]
  author: {}  # no file: the ids come from the edges, and the features are learned
  reader: {}
edges:
  - file: books.csv
    relation: wrote
    source: {node: author, column: authors, separator: "|"}
    target: {node: book, column: book_id}
  - file: purchases.csv
    relation: bought
    source: {node: reader, column: reader}
    target: {node: book, column: book_id}
predict: {node: book, label: genre}
