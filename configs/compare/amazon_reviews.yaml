# The twelve tasks between books, DVDs, electronics and kitchen appliances.
methods:
  SourceOnly: amazon_reviews/source_only
  DANN: amazon_reviews/dann
  MCD: amazon_reviews/mcd
  DSAN: amazon_reviews/dsan
tasks:
  B→D:
    source: amazon_reviews/books_train.svmlight
    target: amazon_reviews/dvd_train.svmlight
    target_test: amazon_reviews/dvd_test.svmlight
  B→E:
    source: amazon_reviews/books_train.svmlight
    target: amazon_reviews/electronics_train.svmlight
    target_test: amazon_reviews/electronics_test.svmlight
  B→K:
    source: amazon_reviews/books_train.svmlight
    target: amazon_reviews/kitchen_train.svmlight
    target_test: amazon_reviews/kitchen_test.svmlight
  D→B:
    source: amazon_reviews/dvd_train.svmlight
    target: amazon_reviews/books_train.svmlight
    target_test: amazon_reviews/books_test.svmlight
  D→E:
    source: amazon_reviews/dvd_train.svmlight
    target: amazon_reviews/electronics_train.svmlight
    target_test: amazon_reviews/electronics_test.svmlight
  D→K:
    source: amazon_reviews/dvd_train.svmlight
    target: amazon_reviews/kitchen_train.svmlight
    target_test: amazon_reviews/kitchen_test.svmlight
  E→B:
    source: amazon_reviews/electronics_train.svmlight
    target: amazon_reviews/books_train.svmlight
    target_test: amazon_reviews/books_test.svmlight
  E→D:
    source: amazon_reviews/electronics_train.svmlight
    target: amazon_reviews/dvd_train.svmlight
    target_test: amazon_reviews/dvd_test.svmlight
  E→K:
    source: amazon_reviews/electronics_train.svmlight
    target: amazon_reviews/kitchen_train.svmlight
    target_test: amazon_reviews/kitchen_test.svmlight
  K→B:
    source: amazon_reviews/kitchen_train.svmlight
    target: amazon_reviews/books_train.svmlight
    target_test: amazon_reviews/books_test.svmlight
  K→D:
    source: amazon_reviews/kitchen_train.svmlight
    target: amazon_reviews/dvd_train.svmlight
    target_test: amazon_reviews/dvd_test.svmlight
  K→E:
    source: amazon_reviews/kitchen_train.svmlight
    target: amazon_reviews/electronics_train.svmlight
    target_test: amazon_reviews/electronics_test.svmlight
seeds: [0, 1, 2]
