# The "IMDB 5000" table as it is published. Copy this file to its folder as graph.yaml.
nodes:
  movie:  # titles repeat, so a movie is its row
    file: movie_metadata.csv
    numeric: [duration, gross, budget, title_year, imdb_score, "num_*", "*_facebook_likes"]
    categorical: [color, language, country, content_rating]
    text: [plot_keywords, movie_title]
  director: {}
  actor: {}
edges:
  - {file: movie_metadata.csv, relation: acts_in, source: {node: actor, column: actor_1_name}, target: {node: movie}}
  - {file: movie_metadata.csv, relation: acts_in, source: {node: actor, column: actor_2_name}, target: {node: movie}}
  - {file: movie_metadata.csv, relation: acts_in, source: {node: actor, column: actor_3_name}, target: {node: movie}}
  - {file: movie_metadata.csv, relation: directs, source: {node: director, column: director_name}, target: {node: movie}}
predict: {node: movie, label: genres, separator: "|"}
