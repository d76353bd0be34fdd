// An intrusive doubly linked list: joining and leaving never allocate and never fail.
#pragma once

#include <cstddef>

namespace weft::ucs {

// Inherit one for each list that an object can be in, each with its own Tag. An object leaves when it is destroyed.
template <class Tag = void>
class ListNode {
 public:
  ListNode() = default;
  ListNode(const ListNode&) = delete;
  ListNode& operator=(const ListNode&) = delete;
  ~ListNode() { unlink(); }

  [[nodiscard]] bool linked() const { return next_ != this; }

  void unlink() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }

 private:
  template <class, class>
  friend class List;

  void move_before(ListNode& position) {
    unlink();
    previous_ = position.previous_;
    next_ = &position;
    previous_->next_ = position.previous_ = this;
  }

  ListNode* previous_ = this;
  ListNode* next_ = this;
};

template <class T, class Tag = void>
class List {
  using Node = ListNode<Tag>;

 public:
  // Reads ahead, so the loop may remove or destroy the current element, though no other.
  class Iterator {
   public:
    explicit Iterator(Node* node) : node_(node), next_(node->next_) {}
    T& operator*() const { return static_cast<T&>(*node_); }
    void operator++() { *this = Iterator(next_); }
    bool operator==(const Iterator& other) const { return node_ == other.node_; }

   private:
    Node* node_;
    Node* next_;
  };

  List() = default;
  List(const List&) = delete;
  List& operator=(const List&) = delete;
  ~List() {
    while (!empty()) head_.next_->unlink();
  }

  [[nodiscard]] Iterator begin() const { return Iterator(head_.next_); }
  [[nodiscard]] Iterator end() const { return Iterator(&head_); }
  [[nodiscard]] bool empty() const { return !head_.linked(); }
  [[nodiscard]] T& front() const { return static_cast<T&>(*head_.next_); }
  [[nodiscard]] T& back() const { return static_cast<T&>(*head_.previous_); }

  // Walks the list.
  [[nodiscard]] size_t count() const {
    size_t elements = 0;
    for (const Node* node = head_.next_; node != &head_; node = node->next_) ++elements;
    return elements;
  }

  // These take the element out of whichever list of this Tag it was in.
  void push_back(T& element) { static_cast<Node&>(element).move_before(head_); }
  void push_front(T& element) {
    remove(element);
    static_cast<Node&>(element).move_before(*head_.next_);
  }
  static void remove(T& element) { static_cast<Node&>(element).unlink(); }
  static bool is_linked(const T& element) { return static_cast<const Node&>(element).linked(); }

  // Null when the list is empty.
  T* pop_front() {
    if (empty()) return nullptr;
    T& element = front();
    remove(element);
    return &element;
  }

  // Moves all of `other` to the back of this list.
  void take_all(List& other) {
    if (other.empty()) return;
    Node* first = other.head_.next_;
    Node* last = other.head_.previous_;
    other.head_.next_ = other.head_.previous_ = &other.head_;
    first->previous_ = head_.previous_;
    head_.previous_->next_ = first;
    last->next_ = &head_;
    head_.previous_ = last;
  }

 private:
  mutable Node head_;
};

}  // namespace weft::ucs
